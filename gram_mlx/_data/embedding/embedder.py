"""Examples with their vectors, which are known to suit the model."""

import math
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from gram_mlx._data.embedding import encoder_resolver, windows
from gram_mlx._data.embedding.cache import FILE_NAME, Cache, cache_folder
from gram_mlx._data.embedding.encoding import Advance, Encoding
from gram_mlx._data.readers.examples import Examples, Source
from gram_mlx._data.readers.inputs import Inputs
from gram_mlx._data.readers.listed import ListedSource
from gram_mlx._system.encoder_tag import Tag, identity
from gram_mlx._system.errors import EncoderError, InputWarning
from gram_mlx.encoders._custom import ITEMS, check_encoder, is_custom
from gram_mlx.encoders._kinds import KINDS, SOUNDS, TEXT, InputKind
from gram_mlx.encoders._protocol import UnreadableError

PROGRESS_DELAY = 0.5  # seconds; a quick command shows no bar

#: For each content hash, whether the model has its vector already.
Known = Callable[[Sequence[bytes]], Sequence[bool]]


class Embedder:
    """A Learner's encoder and embedding cache, for all its calls."""

    def __init__(self, given: Any, uses_cache: bool) -> None:
        if is_custom(given):
            check_encoder(given)
        #: An encoder, its name, or None for the model's own.
        self.given = os.fspath(given) if isinstance(given, os.PathLike) else given
        self.uses_cache = uses_cache
        #: The width of the vectors of a user's own encoder, once it has given any.
        self.custom_width: int | None = None
        # Finding an encoder by its name takes time, and loading it takes seconds.
        self._encoders: dict[tuple[str, str | None, str | None], Any] = {}

    def encoder(
        self, kind: str, tag: str | None, given: Any, is_new: bool, prefix: str | None
    ) -> Any:
        """The encoder of a model with this `tag`, for this `kind` of input."""
        if not isinstance(given, str | None):
            return encoder_resolver.checked(given, kind, tag)
        if encoder := self._encoders.get((kind, tag, given)):
            return encoder
        if is_new:
            arguments = {"prefix": prefix} if kind == TEXT.name else {}
            encoder = encoder_resolver.new_encoder(kind, given, **arguments)
            return self._encoders.setdefault((kind, encoder.tag, given), encoder)
        encoder = encoder_resolver.encoder_of_model(kind, tag, given)
        return self._encoders.setdefault((kind, tag, given), encoder)

    def cache(self, tag: str | None, read_only: bool = False) -> closing[Cache]:
        """The cache of the encoder with this tag. One that keeps nothing, if it has none."""
        if not (tag and self.uses_cache):
            return closing(Cache(None, ""))
        # A free tag may be only the name of some vectors, for which no cache should be made.
        if not (Tag.parse(tag) or is_custom(self.given) or (cache_folder() / FILE_NAME).exists()):
            return closing(Cache(None, ""))
        return closing(Cache(cache_folder(), identity(tag) or tag, read_only))


class Stream:
    """The examples of `inputs`, with their content hashes and vectors.

    `tag` and `width` are the model's. A new model takes them from here. Examples that are `known`
    are not encoded again. Unless it `fills_cache`, new vectors are not kept.
    """

    _has_windows = False
    _window: float | None = None

    def __init__(
        self, embedder: Embedder, inputs: Inputs, known: Known | None, fills_cache: bool
    ) -> None:
        options, expected = inputs.options, inputs.options.expected
        self.inputs, self.tag, self.width = inputs, expected.encoder, expected.width
        self._embedder, self._known, self._fills_cache = embedder, known, fills_cache
        self._given = embedder.given if options.encoder is None else options.encoder
        if is_custom(self._given):
            check_encoder(self._given)
        self._name = self._given if isinstance(self._given, str | None) else self._given.tag
        self._is_new = expected.task is None

        kinds = {source.kind for source in inputs.sources}
        #: The kind of input that is encoded. None if all are vectors.
        self.kind = next((source.kind for source in inputs.sources if source.needs_encoder), None)
        if self.kind and len(kinds - {"vectors"}) > 1:
            mixed = " and ".join(sorted(kinds))
            raise ValueError(f"the inputs mix {mixed}, and a model takes one kind. Give one.")
        # The model's own encoder is not made until an example needs it. Any other is checked now.
        self._cache_tag = self.tag if self.kind and options.cache else None
        if self.kind and not (expected.kind == self.kind and self._given is None):
            own = self._encoder().tag
            self._cache_tag = own if options.cache else None
            self.tag = own if self._is_new else self.tag
        elif self._is_new:
            named = (source.encoder for source in inputs.sources if source.encoder)
            self.tag = next(named, self._name)
        if options.prefix is not None:
            encoder_resolver.require_prefix(self.kind and self._encoder(), options.prefix)
        for source in inputs.sources:
            if not (source.needs_encoder or isinstance(source, ListedSource)):
                self._check_origin(source)

    def __iter__(self) -> Iterator[Examples]:
        sizes = [source.size for source in self.inputs.sources]
        total = None if None in sizes or self._has_windows else sum(filter(None, sizes))
        with (
            self._embedder.cache(self._cache_tag, read_only=not self._fills_cache) as cache,
            _progress(total) as advance,
        ):
            encoding = Encoding(cache, advance)
            for examples in self._batches():
                if isinstance(examples.items, list):
                    examples = self._encoded(examples, encoding)
                else:
                    examples = replace(examples, vectors=examples.items)
                    advance(len(examples))
                if len(examples.vectors):
                    self._check_width(examples)
                if len(examples):
                    yield examples
        encoding.warn()

    def cut_into_windows(self, seconds: float | None) -> None:
        """Give long sounds as runs of windows. A custom encoder gets them only for `seconds`."""
        if seconds is None:
            self._has_windows = self.kind == SOUNDS.name and not is_custom(self._given)
            return
        if not (isinstance(seconds, Real) and seconds >= windows.SHORTEST_WINDOW):
            raise ValueError(f"`window` must be {windows.SHORTEST_WINDOW} seconds or more.")
        if self.kind in (SOUNDS.name, ITEMS.name):
            self._has_windows, self._window = True, seconds
        elif seconds < math.inf:
            raise ValueError("`window` is for sounds, and these examples are none. Leave it out.")

    @property
    def skipped(self) -> int:
        """Files and rows that could not be used, once the stream has ended."""
        return self.inputs.skipped.counts.total()

    def _batches(self) -> Iterator[Examples]:
        for examples in self.inputs:
            if self._has_windows and isinstance(examples.items, list):
                yield from windows.in_windows(examples, self._window, self._skip)
            else:
                yield examples

    def _encoder(self) -> Any:
        assert self.kind
        is_new = self._is_new and self.tag is None
        return self._embedder.encoder(
            self.kind, self.tag, self._given, is_new, self.inputs.options.prefix
        )

    def _input_kind(self) -> InputKind:
        assert self.kind
        return ITEMS if is_custom(self._given) else KINDS[self.kind]

    def _encoded(self, examples: Examples, encoding: Encoding) -> Examples:
        """`examples` with their hashes and vectors, less those that cannot be read."""
        keys = list(map(self._input_kind().content_hash, examples.items))
        is_known = self._known(keys) if self._known else [False] * len(keys)
        examples = replace(examples, keys=keys, has_vector=[not known for known in is_known])
        new = examples.with_vectors()
        encoding.advance(len(examples) - len(new))
        results = encoding.encode(new, self._encoder(), self.width) if len(new) else {}
        usable = []
        for at, key in enumerate(keys):
            if isinstance(error := results.get(key), UnreadableError):
                self._skip(examples, at, error)
            else:
                usable.append(at)
        vectors = [results[keys[at]] for at in usable if not is_known[at]]
        widths = sorted({*map(len, vectors), *filter(None, [self.width])})
        if len(widths) > 1:
            raise EncoderError(
                f"the encoder {encoder_resolver.describe(self.tag)} has given vectors of "
                f"{widths[0]:,} numbers and of {widths[-1]:,}. They must all have one width. If "
                "the encoder has changed, give it a new tag and start a new model."
            )
        if widths and is_custom(self._given):
            self._embedder.custom_width = widths[0]
        return replace(examples.take(usable), vectors=np.array(vectors))

    def _skip(self, examples: Examples, at: int, error: UnreadableError) -> None:
        assert examples.origins
        name, source, skipped = examples.ids[at], examples.origins[at], self.inputs.skipped
        if isinstance(source, ListedSource):
            noun = self._input_kind().noun
            raise ValueError(f"cannot read {noun} {name}: {error.reason}. Leave it out.")
        source.used -= 1
        own = examples.own_ids[at] if examples.own_ids else None
        skipped.add_unread(own, str(error.source), error.reason)
        if error.may_be_intact:
            skipped.unreachable.append(str(error.source))

    def _check_width(self, examples: Examples) -> None:
        width = examples.vectors.shape[1]
        self.width = self.width or width
        if width != self.width:
            raise ValueError(
                f"{examples.ids[0]} has {width:,} numbers, where {self.width:,} are expected. "
                "Use the same encoder, or the same columns, throughout."
            )

    def _check_origin(self, source: Source) -> None:
        """Vectors of another encoder often have the same width, and would silently be noise."""
        name, describe, options = self._name, encoder_resolver.describe, self.inputs.options
        is_same = encoder_resolver.is_same
        if source.encoder and name and not (self.kind or is_same(source.encoder, name)):
            made_by = describe(source.encoder)
            raise ValueError(f"{source.path} was made by {made_by}, not {name}. Drop `encoder`.")
        origin = source.encoder or name
        if origin and self.tag:
            encoder_resolver.require_same(self.tag, origin, f"{source.path} was made by")
        elif self.tag:
            parsed = Tag.parse(self.tag)
            problem = (
                f"{source.path} does not name its encoder. If it is the model's, say so with "
                f'`encoder="{parsed.name if parsed else self.tag}"`'
            )
            if options.labels == "required" and options.split == "train":
                raise ValueError(problem)
            warnings.warn(problem, InputWarning, stacklevel=2)
        elif origin:
            warnings.warn(
                f"the model does not name its encoder, so nothing checks that it is "
                f"{describe(origin)}, which made {source.path}",
                InputWarning,
                stacklevel=2,
            )


@contextmanager
def _progress(total: int | None) -> Iterator[Advance]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=" examples", leave=False, delay=PROGRESS_DELAY) as bar:
        yield bar.update
