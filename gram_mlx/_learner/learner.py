"""`Learner`: the front door. Each method reads its inputs and hands them to the module for it."""

import logging
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any, Literal, TypeVar

import numpy as np

from gram_mlx._data.embedding.embedder import Embedder, Known, Stream
from gram_mlx._data.readers.examples import Examples
from gram_mlx._data.readers.inputs import Description
from gram_mlx._data.readers.listed import Listed
from gram_mlx._data.readers.options import LabelUse, Split
from gram_mlx._data.tables.schema import Schema
from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.format import storage
from gram_mlx._engine.model import Model
from gram_mlx._engine.model.predictor import Predictor
from gram_mlx._evaluation import tuning
from gram_mlx._evaluation.audit import Audit
from gram_mlx._evaluation.evaluation import Evaluation
from gram_mlx._evaluation.frames import FrameStyle
from gram_mlx._learner import (
    describing,
    evaluating,
    explaining,
    exporting,
    forgetting,
    label_space,
    learning,
    merging,
    predicting,
    reading,
    rebuilding,
    searching,
)
from gram_mlx._learner.changes import Plan
from gram_mlx._learner.example_index import ExampleIndex, items_of, sources_of
from gram_mlx._learner.explaining import Explanation
from gram_mlx._learner.live_model import LiveModel, without_history
from gram_mlx._learner.new_model import FROZEN, NewModel
from gram_mlx._learner.reading import as_files
from gram_mlx._learner.results import Change, Example, Info, Match, Prediction, Suggestion
from gram_mlx._system.atomic import StrPath
from gram_mlx._system.outputs import writing
from gram_mlx._system.settings import FREE, positive

AnyLearner = TypeVar("AnyLearner", bound="Learner")
Confirm = Callable[[Change], bool] | Literal[True]

log = logging.getLogger("gram_mlx")


class Learner:
    """Learns texts, pictures, sounds, tables or vectors, and does all that the commands do.

    Wherever a method takes `examples`, they are a list of texts (str), of pictures (Path or PIL)
    or of sounds (Path, or samples with their rate), a data frame, a 2-D array, or files: a lone
    path, or `Files`. A call that fails changes nothing.
    Threads may share a Learner, and predictions do not wait for one that changes it.
    It is also a scikit-learn estimator, on any of these inputs.

    Parameters
    ----------
    encoder : str, path or Encoder, optional
        A name on the hub, a folder or an encoder. By default, the usual one for the first
        examples. For vectors, the name of what made them.
    keep_examples : bool, default=True
        Keep each example's vector, label, id and content hash in the model and its file. `sync`
        and forgetting by id need them, and they are as private as the data.
    task : {"classes", "tags", "numbers"}, optional
        What a label is: a class (the default), a list of tags, or one number or several.
    like : Learner or path, optional
        Start with the settings, encoder and scaler of that model, so that the two can be merged.
    cache : bool, default=True
        Keep vectors in the embedding cache on disk, so that nothing is encoded twice.
    tune : bool, default=True
        Choose alpha, balance, the calibration and a tagger's threshold from the examples. A
        setting that you give stays as it is.
    keep_inputs : bool, default=False
        Keep each example's text, path or cells too, to show it and to `rebuild` from it.
    **settings
        Those of `GramClassifier`. For a table of numbers, `scaling` defaults to "standard".

    Examples
    --------
    >>> learner = Learner()
    >>> change = learner.learn(["I lost my card", "Where is my refund?"], ["card", "refund"])
    >>> learner.predict(["My card was stolen"])
    ['card']
    """

    def __init__(
        self,
        encoder: Any = None,
        keep_examples: bool = True,
        *,
        task: str | None = None,
        like: "Learner | StrPath | None" = None,
        cache: bool = True,
        tune: bool = True,
        keep_inputs: bool = False,
        **settings: Any,
    ) -> None:
        other = _model_of(like) if like else None
        given = {name: value for name, value in settings.items() if value is not None}
        given["keep_examples"] = keep_examples
        self._like: Any = like
        #: What the next `fit` takes in place of these arguments: from a file, or `set_params`.
        self._overrides: dict[str, Any] = {}
        self._wanted = NewModel(given, task, other, tune, keep_inputs)
        self._reader = reading.Reader(Embedder(encoder, cache), task, given.get("scaling") == "l2")
        self._live = LiveModel(other and self._wanted.made_like(other, "The model to be like"))
        self._estimator: Any = None
        #: The file that `open` has locked, and the state of the model that was read or made.
        self._open_path: StrPath | None = None
        self._first_state = self._live.state()
        self._is_new = True
        #: The file that it was last loaded from or saved to, for a report to name.
        self._path: str | None = None
        #: How `suggest` picked each example, by its content.
        self._picks: dict[bytes, str] = {}

    # Files and copies

    @classmethod
    def load(cls: type[AnyLearner], path: StrPath, encoder: Any = None, **given: Any) -> AnyLearner:
        """Open a model's file, whichever class or command wrote it.

        Parameters
        ----------
        path : str or path
        encoder : str, path or encoder, optional
            Needed only if the model's encoder is a folder that has moved, or to pick a device.
        **given
            Other arguments of `Learner`. `alpha`, `balance`, `backend`, `tune` and `keep_inputs`
            replace the model's own, and the rest must agree with it.
        """
        model, keep = storage.load(path), given.pop("keep_examples", None)
        learner = cls(encoder, model.settings.keep_examples, **given)
        learner._wanted.check(model, os.fspath(path))
        if keep not in (None, model.settings.keep_examples):
            raise ValueError(
                f"{path} keeps no examples. Learn them into a new model, with this as its `like`."
                if keep
                else f"{path} keeps its examples. To drop them, use `drop_examples`."
            )
        learner._live.model, learner._is_new = model, False
        learner._first_state, learner._path = model.state(), os.fspath(path)
        model.configure(**{n: given[n] for n in (*FREE, "tune", "keep_inputs") if n in given})
        learner._overrides = _parameters_of(model, encoder)
        return learner

    @classmethod
    @contextmanager
    def open(
        cls: type[AnyLearner], path: StrPath, *, create: bool = True, **given: Any
    ) -> Iterator[AnyLearner]:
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
                learner._open_path = path
            try:
                yield learner
            finally:
                learner._open_path = None
            if learner._live.state() != learner._first_state:
                learner.save(path)

    def save(self, path: StrPath) -> None:
        """Write the model to one file, whole or not at all.

        If the file has changed since this model was loaded from it or saved to it, that is a
        `ModelFileError`, and the file stays as it is.
        """
        with writing(path), self._live.changing():
            storage.save(without_history(self._live.existing()), path)
            self._path = os.fspath(path)

    def export(self, path: StrPath, *, with_encoder: bool = False, int8: bool = False) -> None:
        """Write a small file that only predicts and holds no example: ONNX, if named `*.onnx`.

        `with_encoder` writes a folder instead, whose scripts for Python and Node go from raw texts
        or pictures to answers. `int8` stores that encoder's weights in a quarter of the size.
        """
        embedder = self._reader.embedder if with_encoder else None
        with self._live.changing():
            exporting.export(without_history(self._live.fitted()), path, embedder, int8)

    def __getstate__(self) -> dict[str, Any]:
        """Plain data, so that a pickle opens in later releases."""
        with self._live.lock:
            wanted, model = self._wanted, self._live.model
            return {
                "arguments": self._arguments(),
                "overrides": self._overrides,
                "model": model and storage.pickled(model),
                "backend": model and model.settings.backend,
                "like": wanted.like and storage.pickled(wanted.like.emptied()),
                "picks": self._picks,
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Learner.__init__(self, **state["arguments"])
        if state["like"]:
            self._like = storage.unpickled(*state["like"])
            self._wanted = replace(self._wanted, like=self._like)
        if state["model"]:
            self._live.model = storage.unpickled(*state["model"])
            self._live.model.configure(backend=state["backend"])
        self._picks, self._is_new = dict(state["picks"]), not state["model"]
        self._overrides = dict(state.get("overrides", {}))

    def _arguments(self) -> dict[str, Any]:
        wanted, embedder = self._wanted, self._reader.embedder
        arguments = {"encoder": embedder.given, "cache": embedder.uses_cache, "task": wanted.task}
        return wanted.given | arguments | {"tune": wanted.tune, "keep_inputs": wanted.keep_inputs}

    # As a scikit-learn estimator. It inherits from none, since importing that takes a second.

    def fit(self: AnyLearner, examples: Any, labels: Any = None, ids: Any = None) -> AnyLearner:
        """Start afresh with the settings of `get_params`, and `learn` these examples."""
        fresh = self.__sklearn_clone__()
        fresh.learn(examples, labels, ids)
        with self._live.changing():
            self._wanted, self._reader, self._like = fresh._wanted, fresh._reader, fresh._like
            self._overrides, self._estimator, self._is_new = {}, None, False
            self._adopt(fresh._live.existing())
        return self

    def score(self, examples: Any, labels: Any = None) -> float:
        """Accuracy for classes, micro F1 for tags, and R² for numbers."""
        with self._live.changing():
            model, given = self._live.fitted(), Listed(examples, labels)
            return evaluating.score(model, self._read(given, "required", "test"))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments that make a new Learner like this one. A setting not given is None."""
        unset = dict.fromkeys([*FROZEN, *FREE])
        return unset | self._arguments() | {"like": self._like} | self._overrides

    def set_params(self: AnyLearner, **params: Any) -> AnyLearner:
        """Set arguments for the next `fit`. `alpha`, `balance` and `backend` also apply at once."""
        before = self.get_params()
        if unknown := sorted(params.keys() - before.keys()):
            raise ValueError(f"There is no parameter {unknown[0]!r}. There are {sorted(before)}.")
        fresh = type(self)(**before | params)
        if self._is_new:
            vars(self).update(vars(fresh))
            return self
        live = {name: params.get(name) for name in ("alpha", "balance", "backend")}
        with self._live.changing():
            self._live.existing().configure(
                **{name: value for name, value in live.items() if value not in (None, before[name])}
            )
            self._overrides = self._overrides | params
        return self

    @property
    def classes_(self) -> np.ndarray:
        """`classes`, as scikit-learn's scorers look for them."""
        if not self.classes:
            raise AttributeError("The model has no classes.")
        return np.array(self.classes)

    def __sklearn_clone__(self: AnyLearner) -> AnyLearner:
        """The encoder is shared, and not copied."""
        return type(self)(**self.get_params())

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self._live.model and not self._live.model.is_empty())

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        # scikit-learn would try to stratify a classifier's lists of tags, and refuse them.
        kind = {"classes": "classifier", "numbers": "regressor"}.get(self.task)
        return Tags(
            kind,
            TargetTags(required=True, multi_output=kind != "classifier"),
            classifier_tags=ClassifierTags() if kind == "classifier" else None,
            regressor_tags=RegressorTags() if kind == "regressor" else None,
            input_tags=InputTags(one_d_array=True, string=True, dict=True, allow_nan=True),
        )

    # Changing the model

    def learn(self, examples: Any, labels: Any = None, ids: Any = None) -> Change:
        """Add examples, of old classes or new.

        One that the model holds is passed over, or moves to its new label. Other content under an
        id that it holds is an error.

        Parameters
        ----------
        examples : list, array, path or Files
        labels : list, optional
            One for each example. Files have their own.
        ids : list, optional
            Your name for each example, kept as text. The default is a file's path, or else is
            made from the content.
        """
        with self._live.changing():
            given = Listed(examples, labels, ids)
            data = learning.read_training_data(self._reader, self._wanted, self._live.model, given)
            draft = self._draft(data.index.model)
            return self._apply(learning.plan_learning(data.with_picks(self._picks), draft))

    def describe(self, classes: Any) -> Change:
        """Give a model of texts classes or tags from their names, with no examples or beside some.

        A description is one more row of the fit, which fades as examples come. It is in no count.

        Parameters
        ----------
        classes : list or dict
            Names, each of which describes itself; or for each name a text or several. They replace
            the descriptions that it had, so None leaves it none.
        """
        with self._live.changing():
            plan = describing.plan(self._reader, self._wanted, self._live.model, classes)
            return self._apply(plan)

    def sync(
        self,
        examples: Any,
        labels: Any = None,
        ids: Any = None,
        *,
        dry_run: bool = False,
        confirm: Confirm | None = None,
    ) -> Change:
        """Become the model that learned these examples and no others. Only new ones are encoded.

        Parameters
        ----------
        examples, labels, ids
            As for `learn`: all the data, not just what has changed.
        dry_run : bool, default=False
            Only say what would change.
        confirm : callable or True, optional
            It is given the `Change` beforehand, and nothing is changed unless it returns True.
            Without it, losing a class or most of the model is an error.
        """
        with self._live.changing():
            model, given = self._live.model, Listed(examples, labels, ids)
            if model:
                model.require_all_kept("sync")
            elif not self._wanted.settings().keep_examples:
                raise ValueError("sync needs a model that keeps its examples. Use `learn` instead.")
            data = learning.read_training_data(
                self._reader, self._wanted, model, given, may_refit=True
            )
            plan = learning.plan_sync(data.with_picks(self._picks), self._wanted)
            return self._apply(plan, dry_run, confirm or learning.refuse_large_loss)

    def correct(self, ids: Any, labels: Any, *, dry_run: bool = False) -> Change:
        """Give kept examples other labels, in one step. An unknown id is an error.

        Parameters
        ----------
        ids : list
            Or a single id, with a single label.
        labels : list
            For each id a class, old or new, a list of tags, or one number or several.
        dry_run : bool, default=False
            Only say what would change.
        """
        with self._live.changing():
            return self._apply(
                learning.plan_correction(self._live.existing(), ids, labels), dry_run
            )

    def forget(
        self,
        examples: Any = None,
        labels: Any = None,
        *,
        ids: Iterable[Any] | None = None,
        label: Any = None,
        keep_last: int | None = None,
        ignore_missing: bool = False,
        dry_run: bool = False,
        confirm: Confirm | None = None,
    ) -> Change:
        """Become the model that never saw some examples.

        Parameters
        ----------
        examples, labels : optional
            The example with each one's id goes, or else every copy of it: under its label, or under
            any if it has none. A path that no longer exists stands for what was learned from it.
        ids : list, optional
            The examples with these ids go.
        label : optional
            The whole class goes, or every example with this tag, with its descriptions. `examples`
            then only supply those that the model does not keep.
        keep_last : int, optional
            All go but this many: those that were learned or corrected last.
        ignore_missing : bool, default=False
            Pass over what the model does not hold. Otherwise that is an error.
        dry_run, confirm
            As for `sync`, except that no loss needs `confirm`.
        """
        if examples is None and ids is None and label is None and keep_last is None:
            raise ValueError(
                "Say what to forget: inputs that hold the examples, `ids`, `label` or `keep_last`."
            )
        if label is not None and keep_last is not None:
            raise ValueError("`keep_last` counts the examples of all classes. Drop it, or `label`.")
        with self._live.changing():
            model = self._live.existing()
            selection = forgetting.Selection(model)
            if ids is not None:
                selection.add_ids(ids)
            if keep_last is not None:
                model.require_all_kept("`keep_last`")
                selection.add_all_but_last(positive("keep_last", keep_last))
            if label is None:
                examples = selection.add_absent_files(examples, ignore_missing)
            stream = None
            if examples is not None:
                use: LabelUse = "optional" if label is None else "ignored"
                # What is to be forgotten must not be put in the cache on the way.
                stream = self._read(
                    Listed(examples, labels), use, "train", selection.known, fills_cache=False
                )
            if label is not None:
                selection.add_class(label, stream, ignore_missing)
            elif stream:
                selection.add_examples(stream)
            if not ignore_missing:
                selection.require_all()
            plan = selection.plan(stream.skipped if stream else 0)
            return self._apply(plan, dry_run, confirm)

    def relabel(self, mapping: Mapping[Any, Any]) -> Change:
        """Rename classes or tags by `{old: new}`. One name joins them, and None drops a tag."""
        with self._live.changing():
            return label_space.relabel(self._live.existing(), mapping)

    def merge(self, other: "Learner | StrPath") -> Change:
        """Learn the examples of another `Learner`, or of a model's file. It is left as it is.

        Where the labels of an example differ, the other's wins. But with the file that this model
        was loaded from or saved to, what either side has corrected or forgotten since stays so.
        """
        if not isinstance(other, Learner | str | os.PathLike):
            raise ValueError(
                f"merge takes a Learner or a path, not {other!r:.40}. "
                "For an estimator, use learner.estimator.merge."
            )
        theirs = _model_of(other)
        with self._live.changing():
            model = self._live.model or self._wanted.made_like(theirs, "The model to merge")
            path = "" if isinstance(other, Learner) else os.path.realpath(other)
            if ancestor := model.file_contents.get(path):
                model, change = merging.rejoin(model, theirs, ancestor)
            else:
                model, change = merging.merge(model, theirs)
            self._adopt(model)
            if path:  # Saving over that file can no longer lose anything.
                model.file_versions.update(theirs.file_versions)
            if ancestor:
                model.file_contents.update(theirs.file_contents)
            return change

    def rebuild(self, **settings: Any) -> None:
        """Become the model of a fresh `learn` of the same examples, with other settings.

        Another `n_components`, `gamma` or `random_state` needs only the kept vectors. Another
        `encoder` or `scaling` needs `keep_inputs`, and so does fitting a table's columns again.

        Parameters
        ----------
        **settings
            `encoder`, and the settings of `GramClassifier`. Those left out stay as they are.
        """
        reader, encoder = self._reader, settings.pop("encoder", None)
        if encoder is not None:
            reader = replace(reader, embedder=Embedder(encoder, reader.embedder.uses_cache))
        with self._live.changing():
            fresh = rebuilding.rebuilt(self._live.fitted(), settings, reader, encoder is not None)
            self._wanted = replace(self._wanted, given=self._wanted.given | settings, like=None)
            self._reader, self._like = reader, None
            rebuilt = settings | ({} if encoder is None else {"encoder": encoder})
            self._overrides = self._overrides | rebuilt
            self._adopt(fresh)

    def drop_examples(self) -> None:
        """Keep no examples from now on, and drop those that are kept. Predictions do not change."""
        with self._live.changing():
            model = self._live.existing()
            model.statistics("drop examples")
            without_history(model)  # This is its last chance to tune itself, and to fit error bars.
            model.configure(keep_examples=False)

    # Predicting

    def predict(self, examples: Any) -> list[Any]:
        """For each example its class, its tuple of tags, or its number (a tuple, of several)."""
        predictor, stream = self._to_predict(Listed(examples))
        return predicting.labels(predictor, stream) if stream else []

    def predict_proba(self, examples: Any) -> np.ndarray:
        """The (n, C) probabilities of `classes`. Those of tags need not add up to 1."""
        if not self._live.existing().task.has_classes:
            raise ValueError("A model of numbers gives no probabilities. Use `predict`.")
        predictor, stream = self._to_predict(Listed(examples))
        if stream is None:
            return np.empty((0, len(predictor.classes)))
        return predicting.probabilities(predictor, stream)

    def predictions(
        self, examples: Any, ids: Any = None, *, top: int = 2, window: float | None = None
    ) -> Iterator[Prediction]:
        """A `Prediction` for each example, or each window of a long sound, as they are read.

        Parameters
        ----------
        examples, ids
            As for `learn`.
        top : int, default=2
            How many of the likeliest labels to list.
        window : float, optional
            Cut any longer sound into windows of this many seconds; `math.inf` cuts none. By
            default, a sound of over 30 s is cut into windows of 5 s.
        """
        top = positive("top", top)
        predictor, stream = self._to_predict(Listed(examples, ids=ids))
        if stream is None:
            return iter(())
        stream.cut_into_windows(window)
        return predicting.predictions(predictor, stream, top)

    def predict_frame(self, examples: Any) -> Any:
        """A data frame with a row for each example, and the columns that `gram-mlx predict` writes.

        Given a frame or a column, it is in the same library and has the same index. Otherwise it
        is in the first of pandas, polars and pyarrow that is installed.
        """
        found = self.predictions(examples, window=math.inf)
        return predicting.frame(found, self._live.existing(), FrameStyle.of(examples))

    # Judging the model

    def evaluate(
        self,
        examples: Any,
        labels: Any = None,
        ids: Any = None,
        *,
        against: "Learner | StrPath | None" = None,
    ) -> Evaluation:
        """Test the model on labelled examples. It warns if it has learned any of them.

        Parameters
        ----------
        examples, labels, ids
            As for `learn`.
        against : Learner or path, optional
            An older model, to test on the same examples.
        """
        others = [] if against is None else [_model_of(against)]
        with self._live.changing():
            models, paths = [self._live.fitted(), *others], [self._path]
            if others:
                paths.append(against._path if isinstance(against, Learner) else str(against))
                evaluating.require_comparable(models[0], others[0], paths[1] or "The other model")
            stream = self._read(Listed(examples, labels, ids), "required", "test")
            return evaluating.evaluate(self._reader, stream, models, paths, FrameStyle.of(examples))

    def audit(
        self,
        examples: Any = None,
        labels: Any = None,
        ids: Any = None,
        *,
        tune: bool = False,
        tune_unsure: float | None = None,
    ) -> Audit:
        """Predict each example as if it had been forgotten, and rank the labels that look wrong.

        Tuning changes the model's settings, and the audit is then of the tuned model.

        Parameters
        ----------
        examples, labels, ids : optional
            Examples that the model has learned. By default, those that it keeps. Without
            `keep_inputs` it has no texts, so give them to see them in the report.
        tune : bool, default=False
            Choose the settings as a new model does, now and from now on.
        tune_unsure : float, optional
            For classes: raise the threshold of `unsure` until the examples that are still
            answered reach this accuracy. It never falls below the usual one.
        """
        with self._live.changing(), (model := self._live.fitted()).lock:
            evaluating.check_audit(model, tune, tune_unsure)
            stream = None
            if examples is not None:
                given, known = Listed(examples, labels, ids), ExampleIndex(model).known
                stream = self._read(given, "required", "train", known)
            tuning.refresh(model, exact=False)
            return evaluating.audit(
                model, stream, tune, tune_unsure, self._path, FrameStyle.of(examples)
            )

    def suggest(
        self, examples: Any, n: int = 50, ids: Any = None, *, random: bool = True
    ) -> list[Suggestion]:
        """Choose what to label next: examples that the model is unsure of, and unlike each other.

        With no model yet, they are only unlike each other.

        Parameters
        ----------
        examples, ids
            As for `predictions`. Those that the model has learned are passed over.
        n : int, default=50
            How many to choose. The most useful comes first.
        random : bool, default=True
            Draw every fifth at random. `audit` needs these, to estimate the model's accuracy.
        """
        n = positive("n", n)
        model, predictor, pool, carry = self._pool(Listed(examples, ids=ids))
        chosen = searching.suggest(model, predictor, pool, carry, n, random)
        self._picks |= {key: "random" if each.random else "hard" for key, each in chosen.items()}
        return list(chosen.values())

    def explain(self, example: Any, top: int | None = 5) -> Explanation:
        """The answer for one example, and the learned examples that voted most for it.

        Parameters
        ----------
        example
            A text, a picture, a sound, a dict of cells or a vector.
        top : int or None, default=5
            How many votes to list for the answer, and as many for the runner-up. None lists all.
        """
        given = explaining.as_collection(example, self._live.fitted())
        found = list(islice(self.explanations(given, top), 2))
        if len(found) != 1:
            raise ValueError("`explain` takes one example. For more, use `explanations`.")
        return found[0]

    def explanations(self, examples: Any, top: int | None = 5) -> Iterator[Explanation]:
        """As `explain`, for each of many examples, as they are read."""
        top = None if top is None else positive("top", top)
        _, stream = self._to_predict(Listed(examples))
        return explaining.explain(self._live.fitted(), stream or (), top)

    def find(
        self, pool: Any, like: Any = None, label: Any = None, n: int = 20, ids: Any = None
    ) -> list[Match]:
        """Search a pool of any size for more of a kind. The best match comes first.

        Parameters
        ----------
        pool, ids
            As for `predictions`.
        like : examples or str, optional
            Rank by likeness to these. That needs no model yet. For pictures it may be a phrase, if
            the encoder has a text tower, as "google/siglip2-base-patch16-224" has.
        label : optional
            Or rank by the score of this class, tag or target. A model of just one needs neither.
        n : int, default=20
        """
        if like is not None and label is not None:
            raise ValueError("Give either `like` or `label`, not both.")
        n = positive("n", n)
        if like is None:
            snapshot = self._live.snapshot()
            score = searching.score_of(snapshot.model, snapshot.predictor, label)
        model, _, examples, carry = self._pool(Listed(pool, ids=ids))
        if phrases := searching.phrases_in(like, model):
            score = searching.likeness_to_phrases(model, self._reader.embedder, pool, phrases)
        elif like is not None:
            given = Listed(explaining.as_collection(like, model))
            expected = reading.expected_by(model, False)
            stream = self._reader.open(given, expected, "ignored", "test", fills_cache=False)
            score = searching.likeness_to(model, stream)
        return searching.find(model, examples, carry, score, n)

    # Looking at the model and at inputs

    def __repr__(self) -> str:
        model = self._live.model
        return f"<{type(self).__name__}: {Info._of(model).summary if model else 'no examples yet'}>"

    def _repr_html_(self) -> str | None:
        return self.info()._repr_html_() if self._live.model else None

    @property
    def task(self) -> str:
        """What the model learns: "classes", "tags" or "numbers"."""
        model = self._live.model
        return model.task.name if model else self._wanted.task or "classes"

    @property
    def classes(self) -> list[Label]:
        """The classes or tags, sorted. A model of numbers has none."""
        return list(self._live.model.class_counts()) if self._live.model else []

    @property
    def target_names(self) -> tuple[str, ...] | None:
        """The columns that a model of numbers predicts, if they have names."""
        return self._live.model.target_names if self._live.model else None

    @property
    def estimator(self) -> Any:
        """The model as a `GramClassifier`, `GramTagger` or `GramRegressor`, which take vectors.

        It is the same model and no copy: what either of the two learns, both know.
        """
        from gram_mlx._estimators import estimator_of

        with self._live.lock:
            self._live.existing()
            if self._estimator is None:
                self._estimator = estimator_of(self._live)
        return self._estimator

    def info(self) -> Info:
        """Classes, counts and settings."""
        with self._live.changing():
            tuning.refresh(model := self._live.existing(), exact=False)
            return Info._of(model)

    def examples(self, files: Any = None, *, ids: Any = None) -> list[Example]:
        """The examples that the model keeps, each with its id, label and, if kept, its input.

        With `ids`, only those of them that it has.
        Given `files`, it lists their examples instead, as `suggest` reads them: with no labels.
        """
        if files is not None:
            inputs = self._read(Listed(files), "ignored", "train").inputs
            names, found = inputs.schema.feature_names, list[Example]()
            for part in inputs:
                items, blank = items_of(part, names) if names else part.items, [None] * len(part)
                found += map(Example, part.ids, blank, items, blank, sources_of(part))
            return found
        with self._live.lock:
            model = self._live.existing()
            is_all = ids is None or model.readout_only
            kept = model.kept() if is_all else ExampleIndex(model).with_ids(forgetting.as_ids(ids))
        labels, keys = map(model.task.shown, kept.labels), (key and key.hex() for key in kept.keys)
        return list(map(Example, kept.ids, labels, kept.inputs, keys, kept.sources))

    def digest(self) -> str:
        """A hash of the feature map, labels and sums: equal for models of the same examples."""
        with self._live.lock:
            return self._live.existing().digest()

    def preview(self, examples: Any, labels: Any = None) -> list[Description]:
        """How `learn` would read each input: columns, first examples, classes. None is encoded."""
        return self._read(Listed(examples, labels), "required", "train").inputs.describe()

    def vectors(self, examples: Any) -> np.ndarray:
        """The (n, d) vectors of `examples`, through the cache. Other methods take them instead."""
        stream = self._read(Listed(examples), "ignored", "train")
        return np.concatenate([part.vectors for part in stream])

    def embed(self, examples: Any, out: StrPath, *, test: Any = None) -> dict[str, int]:
        """Write the vectors of `examples` to an .npz, and those of `test` as its held-out half.

        Returns the numbers of `examples`, `classes` and `skipped`, and the vectors' `width`.
        """
        return exporting.embed(self._reader, self._live.model, examples, test, out)

    # Reading examples

    def _read(
        self, given: Listed, use: LabelUse, split: Split, known: Known | None = None, **how: Any
    ) -> Stream:
        expected = reading.expected_by(self._live.model, reads_labels=use != "ignored")
        return self._reader.open(given, expected, use, split, known, **how)

    def _to_predict(self, given: Listed) -> tuple[Predictor, Stream | None]:
        model, _, predictor = self._live.snapshot()
        if reading.is_empty(given.examples):
            return predictor, None
        # Queries from a program seldom come twice, and would fill the cache.
        like, cache = reading.expected_by(model, False), bool(as_files(given.examples))
        return predictor, self._reader.open(given, like, "ignored", "test", cache=cache)

    def _pool(
        self, given: Listed
    ) -> tuple[Model, Predictor | None, Iterable[Examples], Sequence[str]]:
        """Unlabelled examples and their carried columns. With no model, an empty one is made."""
        model = self._live.model
        snapshot = self._live.snapshot() if model and not model.is_empty() else None
        stream = self._read(given, "ignored", "train")
        model, examples = (model, stream) if model else self._wanted.made_for(stream)
        return model, snapshot and snapshot.predictor, examples, stream.inputs.options.carry

    # Making changes

    def _apply(self, plan: Plan, dry_run: bool = False, confirm: Confirm | None = None) -> Change:
        foreseen, model = replace(plan.change, applied=False), plan.model
        if dry_run or (callable(confirm) and not confirm(foreseen)):
            return foreseen
        if plan.change.rescaled:
            describing.carry_over(self._live.existing(), model, self._reader)
        if plan.gone and plan.staying is not None:
            # First, so that no interruption can leave the vectors of a forgotten example behind.
            forgetting.purge_cache(self._live.existing(), plan.gone, plan.staying)
        plan.apply()
        self._adopt(model)
        label_space.restore_label_type(model)
        new_classes = list(map(label_space.LabelSpace(model).convert, plan.change.new_classes))
        return replace(plan.change, new_classes=new_classes)

    def _adopt(self, model: Model) -> None:
        if self._is_new and model.settings.keep_examples:
            kept = "inputs, vectors" if model.settings.keep_inputs else "vectors"
            log.info(
                f"The model keeps its examples' {kept} and ids, so its file is as private as they "
                "are. To keep none, create it with `keep_examples=False`."
            )
        if self._live.model:
            model.file_versions = self._live.model.file_versions
            model.file_contents = self._live.model.file_contents
        self._live.model, self._is_new = model, False

    def _draft(self, model: Model) -> Model | None:
        """Of a model that keeps no examples, a copy for a failure to discard, if it is cheap."""
        if model.settings.keep_examples:
            return None
        if model is not self._live.model:
            return model  # It is new, and has yet to be adopted.
        if self._open_path is None or self._live.state() != self._first_state:
            return None
        draft = storage.load(self._open_path)
        draft.configure(backend=model.settings.backend)
        return draft


def _model_of(other: Learner | Model | StrPath) -> Model:
    if isinstance(other, Learner):
        return other._live.existing()
    return other if isinstance(other, Model) else storage.load(other)


def _parameters_of(model: Model, encoder: Any) -> dict[str, Any]:
    """The arguments of `Learner` that a loaded model stands for."""
    settings, schema = model.settings, Schema.of(model.columns)
    own = schema.encoders.get("text") if schema.is_rows else settings.encoder
    given = settings.tuning.given - {"threshold"}
    return settings.named(*FROZEN, *given, "keep_inputs") | {
        "encoder": encoder or own,
        "task": model.task.name,
        "tune": settings.tuning.is_on,
    }
