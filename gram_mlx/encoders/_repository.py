"""A model's files at one revision, in a folder or on the Hugging Face hub.

Local files come first, and the libraries are only ever given a folder: with no network, the hub's
client retries for minutes before it looks in its own cache.
"""

import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

from gram_mlx._system.errors import EncoderError
from gram_mlx._system.extras import require

FOLDER_REVISION = "sha256:"
# The files of a model that decide its vectors. Notes and exports for other runtimes do not.
MODEL_FILES = {".bin", ".json", ".model", ".safetensors", ".txt"}
WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_WEIGHT_FILE = re.compile(r"(pytorch_)?model(-\d+-of-\d+)?\.(safetensors|bin)")
_HUB_TIMEOUT = 15  # seconds


class Repository:
    """``name`` and ``revision`` are pinned: a full path and its hash, or a name and a commit."""

    def __init__(self, name: str | os.PathLike[str], revision: str | None, extra: str):
        self._extra = extra
        self._listing: set[str] | None = None
        self.name = os.fspath(name)
        self.is_folder = os.path.isdir(name)
        if self.is_folder:
            self.name, self.revision = os.path.realpath(name), _hash_folder(Path(name))
            if revision not in (None, self.revision):
                raise EncoderError(
                    f"the encoder in {self.name} has changed: its files hash to {self.revision}, "
                    f"not to {revision}. Restore the folder, or start a new model."
                )
        elif os.path.isabs(name) or self.name.startswith("."):
            raise EncoderError(
                f"there is no encoder folder at {name}. If it has moved, name its new place."
            )
        else:
            if revision is None and "@" in self.name:
                self.name, _, revision = self.name.rpartition("@")
            is_commit = re.fullmatch("[0-9a-f]{40}", revision or "")
            self.revision = revision if revision and is_commit else self._snapshot(revision).name

    def settings(self, name: str) -> Any:
        """The content of a JSON file, or an empty dictionary if the model has no such file."""
        path = self.file(name)
        try:
            return json.loads(path.read_bytes()) if path else {}
        except ValueError as error:
            raise EncoderError(f"cannot load the encoder {self.name}: {name}: {error}") from error

    def file(self, name: str) -> Path | None:
        """One file, fetched if need be. None if the model has no such file."""
        if self.is_folder:
            return path if (path := Path(self.name, name)).is_file() else None
        if not self._is_known(name):
            with self._asking() as hub:
                if name in self._list(self.revision):
                    if name in WEIGHTS:
                        self._announce_download()
                    hub.hf_hub_download(self.name, name, revision=self.revision)
                else:
                    self._note_absence(name)
        return self._cached(name, self.revision)

    def is_local(self, name: str) -> bool:
        """Whether the file is there without a download."""
        return bool(self.file(name) if self.is_folder else self._cached(name, self.revision))

    def has_local_weights(self) -> bool:
        return _has_weights(Path(self.name) if self.is_folder else self._snapshot(self.revision))

    def folder(self, *needed: str, weights_in: str = "") -> Path:
        """The whole model. A cached one is complete if it has its weights and these files."""
        if self.is_folder:
            return Path(self.name)
        folder = self._snapshot(self.revision)
        if not (_has_weights(folder / weights_in) and all(map(self._is_known, needed))):
            with self._asking() as hub:
                names = _worth_fetching(self._list(self.revision))
                self._announce_download()
                # The weights come last, so that an interrupted download never looks complete.
                last = names.intersection(str(PurePosixPath(weights_in, name)) for name in WEIGHTS)
                for part in (names - last, last):
                    hub.snapshot_download(self.name, revision=self.revision, allow_patterns=[*part])
            for name in needed:
                self.file(name)  # The cache then remembers that it is absent.
        return folder

    def _announce_download(self) -> None:
        """A log shows no progress bar, and the wait can be minutes."""
        print(f"Downloading the encoder {self.name}. This happens once.", file=sys.stderr)

    def _snapshot(self, revision: str | None) -> Path:
        """The hub's cache is laid out as snapshots/<commit>/."""
        with self._asking() as hub:
            config = self._cached("config.json", revision) or self._cached("modules.json", revision)
            if not config:
                # A model of static embeddings may have no config.json.
                name = "config.json" if "config.json" in self._list(revision) else "modules.json"
                config = Path(hub.hf_hub_download(self.name, name, revision=revision))
        return config.parent

    def _cached(self, name: str, revision: str | None) -> Path | None:
        found = self._hub().try_to_load_from_cache(self.name, name, revision=revision)
        return Path(found) if isinstance(found, str) else None

    def _is_known(self, name: str) -> bool:
        """Whether the cache holds the file, or knows that there is none."""
        hub = self._hub()
        if hub.try_to_load_from_cache(self.name, name, revision=self.revision) is not None:
            return True
        if hasattr(hub, "get_cached_repo_tree"):  # Newer clients keep a list of a model's files.
            with suppress(hub.errors.CachedRepoTreeNotFoundError):
                tree = hub.get_cached_repo_tree(self.name, revision=self.revision)
                return name not in {entry.path for entry in tree}
        return False

    def _note_absence(self, name: str) -> None:
        """Record in the hub's cache that there is no such file. Behind a mirror, it does not."""
        mark = self._snapshot(self.revision).parents[1] / ".no_exist" / self.revision / name
        if ".." not in PurePosixPath(name).parts and not os.path.isabs(name):
            with suppress(OSError):  # A cache may be read-only.
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()

    def _list(self, revision: str | None) -> set[str]:
        """The model's files. Unlike a download, this fails at once where there is no network."""
        if self._listing is None:
            info = self._hub().model_info(self.name, revision=revision, timeout=_HUB_TIMEOUT)
            self._listing = {file.rfilename for file in info.siblings}
        return self._listing

    def _hub(self) -> ModuleType:
        require("huggingface_hub.errors", self._extra)
        return require("huggingface_hub", self._extra)

    @contextmanager
    def _asking(self) -> Iterator[ModuleType]:
        hub = self._hub()
        try:
            yield hub
        except MemoryError:
            raise
        except hub.errors.GatedRepoError as error:
            raise EncoderError(
                f"the encoder {self.name} is gated. Accept its licence at "
                f"https://huggingface.co/{self.name}, and log in with `hf auth login`."
            ) from error
        except Exception as error:  # the hub's errors share no base class across its versions
            raise EncoderError(
                f"cannot fetch the encoder {self.name!r} ({type(error).__name__}). Check its name "
                "and the network, or name a folder that holds it."
            ) from error


def _has_weights(folder: Path) -> bool:
    for name in WEIGHTS:
        if (folder / name).is_file():
            return True
        if (index := folder / f"{name}.index.json").is_file():
            shards = json.loads(index.read_bytes())["weight_map"].values()
            return all((folder / shard).is_file() for shard in shards)
    return False


def _worth_fetching(names: set[str]) -> set[str]:
    """Settings, vocabularies, and each folder's weights once, as safetensors if it has them."""
    # Chat templates are not among MODEL_FILES, since the hashes of folders must stay the same.
    suffixes = {*MODEL_FILES, ".jinja"}
    paths = [path for path in map(PurePosixPath, names) if path.suffix in suffixes]
    weights = [path for path in paths if _WEIGHT_FILE.fullmatch(path.name)]
    safe = {path.parent for path in weights if path.suffix == ".safetensors"}
    wanted = [path for path in weights if path.suffix == ".safetensors" or path.parent not in safe]
    wanted += [path for path in paths if path.suffix not in (".bin", ".safetensors")]
    return set(map(str, wanted))


def _hash_folder(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        inner = path.relative_to(folder)
        hidden = any(part.startswith(".") for part in inner.parts)
        if path.suffix in MODEL_FILES and path.is_file() and not hidden:
            digest.update(f"{inner.as_posix()}\0{path.stat().st_size}\0".encode())
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
    return FOLDER_REVISION + digest.hexdigest()
