"""The part of `Learner` that holds its model: making it, reading inputs for it, and its file."""

import logging
import os
import threading
from collections.abc import Container, Iterator
from contextlib import closing, contextmanager
from typing import Any, NoReturn, TypeVar

from gram_mlx._embedding.cache import Cache
from gram_mlx._embedding.stream import Inputs, open_cache
from gram_mlx._features.rows import Batch
from gram_mlx._format import storage
from gram_mlx._learner import purging
from gram_mlx._learner.paths import writing
from gram_mlx._learner.reading import Reader
from gram_mlx._learner.recipe import Recipe
from gram_mlx._model import Model, ModelSlot
from gram_mlx._readers.listed import Listed
from gram_mlx._readers.options import LabelUse, Options, Split
from gram_mlx._system.atomic import StrPath

AnyKeeper = TypeVar("AnyKeeper", bound="Keeper")

log = logging.getLogger("gram_mlx")


class Keeper:
    def __init__(
        self,
        encoder: Any = None,
        keep_examples: bool = True,
        *,
        task: str | None = None,
        like: "Keeper | StrPath | None" = None,
        cache: bool = True,
        **settings: Any,
    ) -> None:
        pattern = like._existing() if isinstance(like, Keeper) else like and storage.load(like)
        self._recipe = Recipe(settings | {"keep_examples": keep_examples}, task, pattern or None)
        self._reader = Reader(encoder, task, cache)
        self._lock = threading.RLock()
        self._own_model = self._recipe.copy_of_like() if pattern else None
        self._estimator: Any = None
        self._is_new, self._is_changed = True, False
        #: The file that `open` has locked.
        self._held_path: StrPath | None = None
        #: Examples that leave the cache at the next save. Until then a second try would need them.
        self._forgotten: list[Batch] = []

    @classmethod
    def load(cls: type[AnyKeeper], path: StrPath, encoder: Any = None, **given: Any) -> AnyKeeper:
        """Open a model's file, whichever class or command wrote it.

        Parameters
        ----------
        path : str or path
        encoder : str, path or encoder, optional
            Needed only if the model's encoder is a folder that has moved, or to pick a device.
        **given
            Other arguments of `Learner`. `alpha`, `balance` and `backend` replace the model's own,
            and the rest must agree with it.
        """
        model, keep = storage.load(path), given.pop("keep_examples", None)
        learner = cls(encoder, model.options.keep_examples, **given)
        learner._recipe.check(model, os.fspath(path))
        if keep not in (None, model.options.keep_examples):
            raise ValueError(
                f"{path} keeps no examples. Learn them into a new model, with --like."
                if keep
                else f"{path} keeps its examples. To drop them, run `gram-mlx drop-examples`."
            )
        options = learner._recipe.options(model.options)
        learner._is_new, learner._is_changed = False, options != model.options
        learner._own_model, model.options = model, options
        return learner

    @classmethod
    @contextmanager
    def open(
        cls: type[AnyKeeper], path: StrPath, *, create: bool = True, **given: Any
    ) -> Iterator[AnyKeeper]:
        """Change a model's file as a command does, in a `with` block.

        Other writers wait until the block ends. The model is then saved, if it has changed and
        nothing was raised.

        Parameters
        ----------
        path : str or path
        create : bool, default=True
            Start a new model if there is no such file.
        **given
            Arguments of `Learner`, as for `load`.
        """
        with writing(path):
            if create and not os.path.exists(path):
                learner = cls(**given)
            else:
                learner = cls.load(path, **given)
                learner._held_path = path
            try:
                yield learner
            finally:
                learner._held_path = None
            if learner._model and (learner._is_changed or learner._estimator):
                learner.save(path)

    def save(self, path: StrPath) -> None:
        """Write the model to one file, whole or not at all.

        The vectors of the examples that it has forgotten then leave the embedding cache.
        """
        with self._lock:
            model = self._existing()
            storage.save(model, path)
            if self._reader.uses_cache and model.settings.encoder:
                purging.register(model, path)
            while self._forgotten:
                with self._cache() as cache:
                    purging.purge(model, path, self._forgotten.pop(), cache)

    @property
    def task(self) -> str:
        """What the model learns: "classes", "tags" or "numbers"."""
        return self._model.task.name if self._model else self._recipe.task or "classes"

    @property
    def target_names(self) -> tuple[str, ...] | None:
        """The columns that a model of numbers predicts, if they have names."""
        return self._model.target_names if self._model else None

    @property
    def classifier(self) -> Any:
        """The model as a `GramClassifier`, `GramTagger` or `GramRegressor`, which take vectors.

        It is the same model and no copy: what either of the two learns, both know.
        """
        from gram_mlx._estimators.wrapping import estimator_of

        with self._lock:
            if self._estimator is None:
                self._estimator = estimator_of(ModelSlot(self._existing()))
        return self._estimator

    def __reduce__(self) -> NoReturn:
        raise TypeError("A Learner cannot be pickled or copied. Use its `save`, and Learner.load.")

    @property
    def _model(self) -> Model | None:
        return self._own_model if self._estimator is None else self._estimator._current()

    def _adopt(self, model: Model) -> None:
        """Take `model`, which is new or has just changed."""
        if self._is_new and model.options.keep_examples:
            log.info(
                "The model keeps its examples' vectors and ids, so its file is as private as they "
                "are. To keep none, create it with --no-keep-examples."
            )
        self._own_model, self._is_new, self._is_changed = model, False, True
        if self._estimator is not None:
            self._estimator._model = model

    def _existing(self) -> Model:
        if (model := self._model) is None:
            raise ValueError("The model holds no examples yet. Teach it some with `learn`.")
        return model

    def _fitted(self) -> Model:
        if (model := self._existing()).is_empty():
            raise ValueError("The model holds no examples. Teach it some with `learn`.")
        return model

    def _spare(self, model: Model) -> Model | None:
        """A copy of the model that a failure can throw away, where that saves memory."""
        if model is not self._model:
            return model  # It is new, and has yet to be adopted.
        if self._held_path is None or self._is_changed or self._estimator is not None:
            return None
        return None if model.options.keep_examples else storage.load(self._held_path)

    def _cache(self) -> closing[Cache]:
        tag = self._existing().settings.encoder
        return closing(open_cache(Options(cache=self._reader.uses_cache), tag))

    def _read(
        self,
        examples: Any,
        labels: Any,
        ids: Any,
        use: LabelUse,
        split: Split,
        known: Container[bytes] = (),
        like: Inputs | None = None,
        **reading: Any,
    ) -> Inputs:
        """Open files or lists as one stream of vectors that suit the model."""
        return self._reader.open(
            Listed(examples, labels, ids), like or self._model, use, split, known, reading
        )
