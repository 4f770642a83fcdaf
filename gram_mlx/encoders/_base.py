"""What our encoders share: a tag, a network loaded at first use, and scikit-learn's interface."""

import inspect
import os
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

import numpy as np

from gram_mlx._system.encoder_tag import Tag  # Old pickles look for it here too.
from gram_mlx._system.errors import EncoderError
from gram_mlx._system.extras import require
from gram_mlx.encoders._protocol import UnreadableError
from gram_mlx.encoders._repository import Repository

Self = TypeVar("Self", bound="HubEncoder")

# The libraries' loaders switch settings of the whole process, so they take turns.
_LOADING = threading.Lock()


class HubEncoder:
    """A model on the Hugging Face hub or in a folder, pinned to one revision.

    It is a scikit-learn transformer of one column, but without scikit-learn's base classes: every
    command imports the encoders, and scikit-learn takes a second to import.
    """

    _kind: ClassVar[str]
    _example: ClassVar[Any]  # any input, to find the vectors' width by
    _extra: ClassVar[str] = "encoders"  # what the default model needs
    _preprocessings: ClassVar[re.Pattern[str]]  # every preprocessing that a tag may name
    _output: str | None = None  # what `set_output` asked for

    def __init__(self, name: str | os.PathLike[str], revision: str | None, device: str | None):
        self.name = name
        self.revision = revision
        self.device = device
        self._files = self._open(os.fspath(name), revision)
        preprocessing = self._preprocessing(self._files)
        self._tag = Tag(self._kind, self._files.name, self._files.revision, preprocessing)
        self._loaded: dict[str | None, Any] = {}  # by device; clones share it

    @classmethod
    def from_tag(cls: type[Self], tag: str, *, device: str | None = None) -> Self:
        """The very encoder that a tag names.

        Parameters
        ----------
        tag : str
            The ``encoder`` of a saved model.
        device : str, optional
            As for the constructor.
        """
        parsed = Tag.parse(tag)
        if not (
            parsed
            and parsed.kind == cls._kind
            and cls._preprocessings.fullmatch(parsed.preprocessing)
        ):
            raise ValueError(f"{tag!r} is not the tag of any {cls.__name__} of this version")
        # Skip the constructor, which reads the model's files: a run that finds every vector in
        # the embedding cache then needs none of them.
        files = cls._open(parsed.name, parsed.revision)
        encoder = object.__new__(cls)
        pinned = parsed._replace(name=files.name, revision=files.revision)
        encoder.__setstate__({"_tag": pinned, "device": device})
        encoder._files = files
        return encoder

    @property
    def tag(self) -> str:
        """Name, revision and preprocessing, to pass as ``GramClassifier(encoder=...)``."""
        return str(self._tag)

    def encode(self, items: Any, /) -> np.ndarray:
        raise NotImplementedError

    def fit(self: Self, X: Any = None, y: Any = None) -> Self:
        """Do nothing, since the encoder is frozen, and return it."""
        return self

    def transform(self, X: Any) -> Any:
        """As ``encode``, but ``X`` may also be a table of one column.

        Parameters
        ----------
        X : iterable, or table of shape (n, 1)
            The examples.

        Returns
        -------
        ndarray of shape (n, width)
            Or the data frame that ``set_output`` asked for.
        """
        from sklearn.preprocessing import FunctionTransformer

        if hasattr(X, "shape") and len(X.shape) == 2:
            if X.shape[1] != 1:
                raise ValueError(
                    f"{type(self).__name__} takes one column, not {X.shape[1]}. Pick it with "
                    "scikit-learn's ColumnTransformer."
                )
            vectors = self.encode(np.asarray(X)[:, 0])
        else:
            vectors = self.encode(X)
        # It makes the kind of table that this encoder, or scikit-learn's own setting, asks for.
        wrapper = FunctionTransformer(
            lambda _: vectors, feature_names_out=lambda *_: self._names(vectors.shape[1])
        )
        table = vectors
        if hasattr(X, "iloc"):  # pandas gives its index, which scikit-learn 1.6 takes from frames.
            table = X.to_frame() if X.ndim == 1 else X
        if self._output:
            wrapper.set_output(transform=self._output)
        return wrapper.fit_transform(table)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """The same as ``transform``."""
        return self.transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the output's columns, such as ``textencoder0``."""
        return self._names(self.encode([self._example]).shape[1])

    def set_output(self: Self, *, transform: str | None = None) -> Self:
        """Make ``transform`` give a "pandas" or "polars" table, or the "default" array."""
        self._output = transform or self._output
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, by name."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self: Self, **params: Any) -> Self:
        """Become the encoder that has these arguments in place of its own, and return it."""
        old = self.get_params()
        if unknown := sorted(params.keys() - old.keys()):
            raise ValueError(f"Invalid parameter {unknown[0]!r} for {self!r}. It has {[*old]}.")
        if old | params != old:
            self.__dict__ = vars(type(self)(**old | params)) | {"_output": self._output}
        return self

    def __repr__(self) -> str:
        parameters = inspect.signature(type(self)).parameters
        given = [(k, v) for k, v in self.get_params().items() if v != parameters[k].default]
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in given)})"

    def __sklearn_clone__(self: Self) -> Self:
        """A clone has the same revision, and shares the network: a search loads it once."""
        clone = object.__new__(type(self))
        vars(clone).update(vars(self))
        return clone

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        return Tags(
            estimator_type=None,
            target_tags=TargetTags(required=False),
            transformer_tags=TransformerTags(preserves_dtype=[]),
            input_tags=InputTags(one_d_array=True, two_d_array=False, string=True),
            requires_fit=False,
        )

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the identity and no weights, so it opens on any device."""
        return self.get_params() | {"_tag": self._tag, "_output": self._output}

    def __setstate__(self, state: dict[str, Any]) -> None:
        tag = state["_tag"]
        # The first release pickled only the tag and the device.
        implied = {"name": tag.name, "revision": tag.revision, **self._arguments(tag.preprocessing)}
        implied["device"] = state.get("_wanted_device")
        vars(self).update({name: state.get(name, value) for name, value in implied.items()})
        self._tag, self._output, self._files, self._loaded = tag, state.get("_output"), None, {}

    def _encode_each(self, items: Iterable[Any], /) -> Iterator[np.ndarray | UnreadableError]:
        """For each item in turn, its vector or the reason that it has none."""
        raise NotImplementedError

    def _encode_files(self, items: Iterable[Any], expected: str) -> np.ndarray:
        rows = []
        is_list = not (isinstance(items, str | bytes | os.PathLike) or hasattr(items, "columns"))
        for result in self._encode_each(items) if is_list else ():
            if isinstance(result, UnreadableError):
                raise result
            rows.append(result)
        if not rows:
            raise ValueError(f"encode takes a list of one or more {expected}")
        return np.array(rows)

    def _names(self, width: int) -> np.ndarray:
        return np.array([f"{type(self).__name__.lower()}{at}" for at in range(width)], object)

    @classmethod
    def _open(cls, name: str, revision: str | None) -> Any:
        """The model's files, with their pinned `name` and `revision`."""
        return Repository(name, revision, cls._extra)

    def _as_saved(self: Self, saved: Tag) -> Self:
        """This encoder, or a copy that keeps an older way of the model with the tag `saved`."""
        return self

    def _preprocessing(self, files: Repository) -> str:
        """All that is done to an example before the network sees it, for the tag."""
        raise NotImplementedError

    @classmethod
    def _arguments(cls, preprocessing: str | None) -> dict[str, Any]:
        """The constructor's arguments that give this preprocessing. None is the oldest."""
        return {}

    def _load(self, files: Repository) -> Any:
        raise NotImplementedError

    @property
    def _network(self) -> Any:
        return self._loaded_once(self.device, lambda: self._load(self._opened()))

    def _opened(self) -> Any:
        """The files, which an encoder from a pickle has not looked for yet."""
        return self._files or self._open(self._tag.name, self._tag.revision)

    def _loaded_once(self, key: str | None, load: Callable[[], Any]) -> Any:
        if key not in self._loaded:
            with _LOADING, _loading(self._tag.name, self._extra):
                if key not in self._loaded:
                    self._loaded[key] = load()
        return self._loaded[key]


@contextmanager
def _loading(name: str, extra: str) -> Iterator[None]:
    """Give every failure one type, and show bars only on a terminal or in a notebook."""
    bars = require("huggingface_hub.utils", extra)
    hides_bars = not (
        os.isatty(2) or "ipykernel" in sys.modules or bars.are_progress_bars_disabled()
    )
    if hides_bars:
        bars.disable_progress_bars()
    try:
        yield
    except (MemoryError, ImportError, EncoderError):
        raise
    except Exception as error:  # a bad folder or device fails in any of six libraries
        raise EncoderError(f"cannot load the encoder {name}: {error}") from error
    finally:
        if hides_bars:
            bars.enable_progress_bars()
