"""What the encoders share: an identity, and a network that is loaded when it is first needed."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

from gram_mlx._system.encoder_tag import Tag  # Old pickles look for it here too.
from gram_mlx._system.errors import EncoderError
from gram_mlx._system.extras import require
from gram_mlx.encoders._repository import Repository
from gram_mlx.encoders._runtime import lightest_extra
from gram_mlx.encoders._transformer import Transformer

AnyEncoder = TypeVar("AnyEncoder", bound="HubEncoder")

# The libraries' loaders switch settings of the whole process, so they take turns.
_LOADING = threading.Lock()


class HubEncoder(Transformer):
    """A model on the Hugging Face hub or in a folder, pinned to one revision."""

    _kind: ClassVar[str]  # also the name of the extra that brings PyTorch for it
    _recipes: ClassVar[re.Pattern[str]]  # every preprocessing that a tag may name

    def __init__(self, name: str | os.PathLike[str], revision: str | None, device: str | None):
        self.name = name
        self.revision = revision
        self.device = device
        self._files: Repository | None = Repository(name, revision, lightest_extra(self._kind))
        preprocessing = self._preprocessing(self._files)
        self._tag = Tag(self._kind, self._files.name, self._files.revision, preprocessing)
        self._loaded: dict[str | None, Any] = {}  # by device; clones share it

    @classmethod
    def from_tag(cls: type[AnyEncoder], tag: str, *, device: str | None = None) -> AnyEncoder:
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
            parsed and parsed.kind == cls._kind and cls._recipes.fullmatch(parsed.preprocessing)
        ):
            raise ValueError(f"{tag!r} is not the tag of any {cls.__name__} of this version")
        # The tag says all, so a run that finds every vector in the cache needs no file of the hub.
        files = Repository(parsed.name, parsed.revision, lightest_extra(cls._kind))
        encoder = object.__new__(cls)
        pinned = parsed._replace(name=files.name, revision=files.revision)
        encoder.__setstate__({"_tag": pinned, "device": device})
        encoder._files = files
        return encoder

    @property
    def tag(self) -> str:
        """Name, revision and preprocessing, to pass as ``GramClassifier(encoder=...)``."""
        return str(self._tag)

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

    def _preprocessing(self, files: Repository) -> str:
        """All that is done to an example before the network sees it, for the tag."""
        raise NotImplementedError

    @classmethod
    def _arguments(cls, preprocessing: str | None) -> dict[str, Any]:
        """The constructor's arguments that give this preprocessing, or for None the oldest."""
        return {}

    def _load(self, files: Repository) -> Any:
        raise NotImplementedError

    @property
    def _network(self) -> Any:
        if self.device in self._loaded:
            return self._loaded[self.device]
        tag, extra = self._tag, lightest_extra(self._kind)
        with _LOADING, _loading(tag.name, extra):
            if self.device not in self._loaded:
                files = self._files or Repository(tag.name, tag.revision, extra)
                if (found := self._preprocessing(files)) != tag.preprocessing:
                    raise ValueError(f"its preprocessing is {found!r}, not {tag.preprocessing!r}")
                self._loaded[self.device] = self._load(files)
        return self._loaded[self.device]


@contextmanager
def _loading(name: str, extra: str) -> Iterator[None]:
    """Give every failure one type, and show the bars of downloads on a terminal only."""
    bars = require("huggingface_hub.utils", extra)
    hides_bars = not (os.isatty(2) or bars.are_progress_bars_disabled())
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
