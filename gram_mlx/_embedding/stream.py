"""The inputs as one stream of vectors that are known to suit the model."""

import sys
import warnings
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np

from gram_mlx._embedding.cache import Cache, cache_folder
from gram_mlx._embedding.embedding import Doubts, content_key, embed
from gram_mlx._embedding.origins import Origins
from gram_mlx._model import Model
from gram_mlx._readers.checked import CheckedInputs, Input
from gram_mlx._readers.examples import Batch, Chunk, Skipped, Source
from gram_mlx._readers.listed import ListedSource
from gram_mlx._readers.options import LabelUse, Options, Split
from gram_mlx._system.encoder_tag import Tag

PROGRESS_DELAY = 0.5  # seconds; a quick command shows no bar
Advance = Callable[[int], object]


class Inputs(CheckedInputs):
    """Opening checks all that can be checked without encoding. Iterating streams the vectors.

    They must be ``like`` a model's or other inputs' vectors, unless that is None. Examples whose
    content hash is ``known`` are not encoded, and get rows of zeros. ``tag`` names the encoder,
    and ``skipped`` is complete once the stream has ended.
    """

    def __init__(
        self,
        inputs: Sequence[Input],
        options: Options,
        like: "Model | Inputs | None",
        labels: LabelUse,
        split: Split,
        note: Callable[[str], object] = lambda _: None,
        progress: bool = False,
        known: Container[bytes] = (),
    ):
        super().__init__(inputs, replace(options, labels=labels, split=split), like, note)
        self._progress, self._known = progress, known
        self.skipped = Skipped()
        self._origins = Origins(self.sources, options.encoder, self.tag, is_new=like is None)
        self.tag = self._origins.tag
        for source in self.sources:
            if source.kind in ("table", "vectors") and not isinstance(source, ListedSource):
                self._origins.check_vectors(source, labels == "required" and split == "train")

    @property
    def cache_tag(self) -> str | None:
        """The tag of the encoder that these inputs go through. None if they are all vectors."""
        return self._origins.cache_tag

    def __iter__(self) -> Iterator[Chunk]:
        sizes = [source.size for source in self.sources]
        total = None if None in sizes else sum(filter(None, sizes))
        self.skipped, doubts = Skipped(), Doubts()
        for source in self.sources:
            source.used = 0
        with (
            closing(open_cache(self._options, self.cache_tag)) as cache,
            _progress(total, self._progress) as advance,
        ):
            for batch, owners in self.batches():
                if isinstance(batch.items, list):
                    chunk = self._encode(batch, owners, cache, advance, doubts)
                else:
                    chunk = Chunk(batch.ids, batch.items, batch.labels, carried=batch.carried)
                    owners[0].used += len(batch.ids)
                    advance(len(batch.ids))
                if chunk.ids:
                    self._check_width(chunk.ids[0], chunk.X)
                    yield chunk
        doubts.warn()
        self._report_skipped()

    def _encode(
        self, batch: Batch, owners: list[Source], cache: Cache, advance: Advance, doubts: Doubts
    ) -> Chunk:
        keys = list(map(content_key, batch.items))
        new = [at for at, key in enumerate(keys) if key not in self._known]
        advance(len(keys) - len(new))
        vectors = {}
        if new:
            places = replace(batch.take(new), labels=new)
            new_keys = [keys[at] for at in new]
            done = embed(
                places, self._origins.encoder, cache, self.skipped, advance, new_keys, doubts
            )
            vectors = dict(zip(done.labels, done.X, strict=True))
            if vectors:
                self._check_width(done.ids[0], done.X)
        unreadable = set(new) - vectors.keys()
        if unreadable and isinstance(owners[0], ListedSource):
            reason, name = next(iter(self.skipped.first.items()))
            raise ValueError(f"cannot read picture {name}: {reason}. Leave it out.")
        kept = [at for at in range(len(keys)) if at not in unreadable]
        for at in kept:
            owners[at].used += 1
        zeros = np.zeros(self.width or 0, np.float32)
        X, batch = np.array([vectors.get(at, zeros) for at in kept]), batch.take(kept)
        return Chunk(
            batch.ids, X, batch.labels, [keys[at] for at in kept], batch.items, batch.carried
        )

    def _check_width(self, name: str, X: np.ndarray) -> None:
        self.width = self.width or X.shape[1]
        if X.shape[1] != self.width:
            raise ValueError(
                f"{name} has {X.shape[1]:,} numbers, where {self.width:,} are expected. "
                "Use the same encoder, or the same columns, throughout."
            )

    def _report_skipped(self) -> None:
        for source in self.sources:
            self.skipped.update(source.skipped)
            for doubt in source.doubts() if id(source) not in self._surveys else ():
                warnings.warn(doubt, stacklevel=2)
        for reason, number in self.skipped.counts.items():
            first = "" if number == 1 else "the first is "
            self._note(f"Skipped {number:,} ({reason}): {first}{self.skipped.first[reason]}")
        if not any(source.used for source in self.sources):
            raise ValueError("the inputs hold no example that can be used")


def open_cache(options: Options, tag: str | None) -> Cache:
    """The cache of the encoder with this tag. One that keeps nothing, if there is no such cache."""
    parsed = Tag.parse(tag)
    if not options.cache or parsed is None:
        return Cache(None, "")
    return Cache(cache_folder(), str(parsed.anonymous()))


@contextmanager
def _progress(total: int | None, wanted: bool) -> Iterator[Advance]:
    if not (wanted and sys.stderr.isatty()):
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=" examples", leave=False, delay=PROGRESS_DELAY) as bar:
        yield bar.update
