"""A command's inputs as one stream of vectors that are known to suit the model."""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import groupby

from gram_mlx._cli._output import note
from gram_mlx._inputs import open_source, provenance
from gram_mlx._inputs.cache import Cache, cache_folder
from gram_mlx._inputs.embedding import Embedded, embed
from gram_mlx._inputs.examples import Batch, LabelUse, Options, Skipped, Source, Split, tidy
from gram_mlx._inputs.folders import PictureSource, joint_batches
from gram_mlx._model import Model
from gram_mlx.encoders import ImageEncoder, TextEncoder
from gram_mlx.encoders._base import Tag

PROGRESS_DELAY = 0.5  # seconds; a quick command shows no bar


class Inputs:
    """Opening checks all that can be checked without encoding. Iterating streams the vectors.

    They must be ``like`` a model's or other inputs' vectors, unless that is None.
    ``tag`` names the encoder, and ``skipped`` is complete once the stream has ended.
    """

    def __init__(
        self,
        args: argparse.Namespace,
        like: "Model | Inputs | None",
        labels: LabelUse,
        split: Split,
        paths: Sequence[str] = (),
    ):
        self._args = args
        self.tag: str | None = None
        self.width: int | None = None
        self.feature_names: Sequence[str] | None = like.feature_names if like else None
        if isinstance(like, Model):
            self.tag, self.width = like.settings.encoder, like.feature_map.width
        elif like:
            self.tag = like.tag
        self.skipped = Skipped()
        self.sources: list[Source] = []
        self.encoder: ImageEncoder | TextEncoder | None = None
        self._is_new = like is None
        self._open(paths or args.inputs, labels, split)
        self._choose_encoder()
        for source in self.sources:
            if source.kind not in provenance.ENCODERS:
                self._check_origin(source, will_learn=labels == "required" and split == "train")

    def __iter__(self) -> Iterator[Embedded]:
        sizes = [source.size for source in self.sources]
        total = None if None in sizes else sum(filter(None, sizes))
        found = False
        tag = self.encoder.tag if self.encoder else None
        with closing(open_cache(self._args, tag)) as cache, _progress(total) as advance:
            for batch in self._batches():
                if self.encoder and isinstance(batch.items, list):
                    chunk = embed(batch, self.encoder, cache, self.skipped, advance)
                else:
                    chunk = Embedded(batch.ids, batch.items, batch.labels)
                    advance(len(batch.ids))
                if chunk.ids:
                    self._check_width(chunk)
                    found = True
                    yield chunk
        for source in self.sources:
            self.skipped.update(source.skipped)
        for reason, number in self.skipped.counts.items():
            first = "" if number == 1 else "the first is "
            note(f"Skipped {number:,} ({reason}): {first}{self.skipped.first[reason]}")
        if not found:
            raise ValueError("the inputs hold no example that can be used")

    def _open(
        self,
        paths: Sequence[str],
        labels: LabelUse,
        split: Split,
    ) -> None:
        args, tag = self._args, Tag.parse(self.tag)
        label = getattr(args, "label", None) if labels != "ignored" else None
        label_file = getattr(args, "label_file", None)
        options = Options(
            labels=labels,
            split=split,
            label=label and tidy(label),
            label_file=label_file,
            label_column=args.label_column,
            text_column=args.text_column,
            ignore_columns=args.ignore_column,
            encoding=args.encoding,
            expects_text=tag is not None and tag.kind == "text",
        )
        for path in paths:
            # A later table is read by the column names of the first, whatever its own order.
            source = open_source(path, replace(options, feature_names=self.feature_names))
            if self._is_new and not self.sources:
                self.feature_names = source.feature_names
            if label_file and (len(paths) > 1 or source.kind != "vectors" or label):
                raise ValueError("--label-file goes with one file of vectors, and without --label")
            if source.notes:
                note(f"{path}: {'; '.join(source.notes)}")
            self.sources.append(source)

    def _choose_encoder(self) -> None:
        name = self._args.encoder
        kinds = {source.kind for source in self.sources}
        raw = kinds & provenance.ENCODERS.keys()
        if raw and len(kinds - {"vectors"}) > 1:
            mixed = " and ".join(sorted(kinds))
            raise ValueError(f"the inputs mix {mixed}, and a model takes one kind. Give one.")
        if raw and self.feature_names:
            raise ValueError("the model learned a table of numbers. Give it such a table.")
        if raw and self._is_new:
            self.encoder = provenance.new_encoder(raw.pop(), name)
            self.tag = self.encoder.tag
        elif raw:
            self.encoder = provenance.encoder_of_model(raw.pop(), self.tag, name)
        elif self._is_new:
            self.tag = next((source.encoder for source in self.sources if source.encoder), name)

    def _check_origin(self, source: Source, will_learn: bool) -> None:
        """Vectors of another encoder often have the same width, and would silently be noise."""
        name = self._args.encoder
        if (
            source.encoder
            and name
            and not (self.encoder or provenance.is_same(source.encoder, name))
        ):
            made_by = provenance.describe(source.encoder)
            raise ValueError(f"{source.path} was made by {made_by}, not {name}. Drop --encoder.")
        origin = source.encoder or name
        if origin and self.tag:
            provenance.require_same(self.tag, origin, f"{source.path} was made by")
        elif self.tag:
            parsed = Tag.parse(self.tag)
            doubt = (
                f"{source.path} does not name its encoder. If it is the model's, say so with "
                f"--encoder {parsed.name if parsed else self.tag}"
            )
            if will_learn:
                raise ValueError(doubt)
            warnings.warn(doubt, stacklevel=2)
        elif origin:
            warnings.warn(
                f"the model does not name its encoder, so nothing checks that it is "
                f"{provenance.describe(origin)}, which made {source.path}",
                stacklevel=2,
            )

    def _batches(self) -> Iterator[Batch]:
        for _, run in groupby(self.sources, type):
            sources = list(run)
            if pictures := [source for source in sources if isinstance(source, PictureSource)]:
                yield from joint_batches(pictures)
            else:
                yield from (batch for source in sources for batch in source.batches())

    def _check_width(self, chunk: Embedded) -> None:
        width = chunk.X.shape[1]
        self.width = self.width or width
        if width != self.width:
            raise ValueError(
                f"{chunk.ids[0]} has {width:,} numbers, where {self.width:,} are expected. "
                "Use the same encoder, or the same columns, throughout."
            )


def open_cache(args: argparse.Namespace, tag: str | None) -> Cache:
    """The cache of the encoder with this tag. One that keeps nothing, if there is no such cache."""
    parsed = Tag.parse(tag)
    if args.no_cache or parsed is None:
        return Cache(None, "")
    return Cache(cache_folder(), str(parsed.anonymous()))


@contextmanager
def _progress(total: int | None) -> Iterator[Callable[[int], object]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=" examples", leave=False, delay=PROGRESS_DELAY) as bar:
        yield bar.update
