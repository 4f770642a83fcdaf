"""Examples with their vectors, which come through the cache and are known to suit the model."""

import heapq
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from gram_mlx._data.embedding import cache, encoder_resolver, windows
from gram_mlx._data.embedding.cache import Cache
from gram_mlx._data.readers.examples import Examples, Source, chunks, joint_batches, listing, warn
from gram_mlx._data.readers.inputs import Inputs
from gram_mlx._data.readers.labels import Speller
from gram_mlx._data.readers.options import Options
from gram_mlx._data.tables.blocks import Row, choose_blocks, encode, weigh
from gram_mlx._data.tables.schema import ENCODED
from gram_mlx._system.encoder_tag import Tag, identity
from gram_mlx._system.errors import EncoderError
from gram_mlx.encoders import TextEncoder, _custom
from gram_mlx.encoders._custom import ITEMS, check_encoder, is_custom
from gram_mlx.encoders._kinds import KINDS, SOUNDS, TEXT
from gram_mlx.encoders._protocol import UnreadableError

PROGRESS_DELAY = 0.5  # seconds; a quick command shows no bar
#: The scales and weights of whole rows come from those with the least hashes: fewer, if wide.
SAMPLE_ROWS, FEWEST_SAMPLE_ROWS, SAMPLE_CELLS = 8192, 64, 1 << 21

#: For each content hash, whether the model has its vector already.
Known = Callable[[Sequence[bytes]], Sequence[bool]]

# How many results go into the cache at a time: an interrupted run loses at most this much work.
SAVE_PICTURES, TEXTS_AT_A_TIME = 32, 512

#: Tells a progress bar of this many more examples.
Advance = Callable[[int], object]
#: For each content hash, its vector or the `UnreadableError` that says why it has none.
Results = dict[bytes, Any]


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


class _CachedEncoder:
    """The encoder of one kind of input, behind the cache. It `is_new` if it has no `tag` to fit."""

    def __init__(
        self,
        embedder: Embedder,
        kind: str,
        tag: str | None,
        given: Any,
        is_new: bool,
        options: Options,
    ) -> None:
        self.get = partial(embedder.encoder, kind, tag, given, is_new, options.prefix)
        self.kind = ITEMS if is_custom(given) else KINDS[kind]
        # The model's own encoder is not made until an example needs it. Any other is checked now.
        is_own = given is None and (parsed := Tag.parse(tag)) and parsed.kind == kind
        self.tag = tag if is_own else self.get().tag
        # A free tag may be only the name of some vectors, for which no cache should be made.
        is_cached = Tag.parse(self.tag) or is_custom(embedder.given) or cache.exists()
        self._uses_cache = bool(self.tag and embedder.uses_cache and options.cache and is_cached)
        #: Vectors that are about to be needed again, by their content hashes.
        self.held: Results = {}

    def open(self, fills_cache: bool) -> closing[Cache]:
        """Open the cache, for calls of `encode`."""
        folder = cache.cache_folder() if self._uses_cache else None
        self._cache = Cache(folder, identity(self.tag) or "", read_only=not fills_cache)
        return closing(self._cache)

    def encode(self, examples: Examples, width: int | None, advance: Advance) -> Results:
        """`width` is that of the model's vectors, if there is a model."""
        keys = examples.keys or []
        results = {key: self.held[key] for key in keys if key in self.held}
        if not (wanted := {*keys} - results.keys()):
            return results
        encoder, cached = self.get(), self._cache.get(wanted).items()
        results |= {key: vector for key, vector in cached if width in (None, len(vector))}
        missing = {key: at for at, key in enumerate(keys) if key not in results}
        advance(len(keys) - len(missing))
        for done in encode_each(examples.take([*missing.values()]), encoder) if missing else ():
            vectors = {key: each for key, each in done.items() if isinstance(each, np.ndarray)}
            if width is None or all(len(vector) == width for vector in vectors.values()):
                self._cache.put(vectors)
            elif isinstance(encoder, TextEncoder) and encoder._was_truncated_to(width):
                done = {key: vector[:width] for key, vector in vectors.items()}
            results.update(done)
            advance(len(done))
        return results


class Stream:
    """The examples of `inputs`, with their content hashes and vectors.

    `tag`, `width` and `schema` are the model's. A new model takes them from here, for whole rows
    after `fit`. Examples that are `known` are not encoded again. Unless it `fills_cache`, new
    vectors are not kept.
    """

    _has_windows = False
    _window: float | None = None

    def __init__(
        self, embedder: Embedder, inputs: Inputs, known: Known | None, fills_cache: bool
    ) -> None:
        options, expected = inputs.options, inputs.options.expected
        self.inputs, self.tag, self.width = inputs, expected.encoder, expected.width
        self.schema = inputs.schema
        self._embedder, self._known, self._fills_cache = embedder, known, fills_cache
        self._given = embedder.given if options.encoder is None else options.encoder
        if is_custom(self._given):
            check_encoder(self._given)
        self._name = self._given if isinstance(self._given, str | None) else self._given.tag

        kinds = {source.kind for source in inputs.sources}
        #: The kind of input that is encoded. None if all are vectors.
        self.kind = next((source.kind for source in inputs.sources if source.needs_encoder), None)
        if expected.kind == "rows" and self.kind not in ("rows", None):
            raise ValueError(
                f"The model takes whole rows, with {listing(self.schema.roles)}. Give a table, a "
                "data frame or a list of dicts."
            )
        if len(kinds if self.kind == "rows" else kinds - {"vectors"}) > 1:
            mixed = " and ".join(sorted(kinds))
            raise ValueError(f"the inputs mix {mixed}, and a model takes one kind. Give one.")
        if self.kind == "rows":
            return
        own = self._encoders[self.kind] if self.kind else None
        if expected.task is None:
            named = (source.encoder for source in inputs.sources if source.encoder)
            self.tag = own.tag if own else next(named, self._name)
        if options.prefix is not None:
            encoder_resolver.require_prefix(own and own.get(), options.prefix)
        for source in inputs.sources:
            if not (source.needs_encoder or source.is_in_memory):
                self._check_origin(source)

    def fit(self) -> None:
        """Choose the blocks of whole rows, and their weights if the rows have labels."""
        schema, spell = self.schema, Speller(self.inputs.task, ()).label
        examples: Iterator[tuple[Any, ...]] = (
            (schema.key(row), repr(label), row, label, name)
            for part in joint_batches(self.inputs.sources)
            for row, label, name in zip(part.items, map(spell, part.labels), part.ids, strict=True)
        )
        size = min(SAMPLE_ROWS, max(FEWEST_SAMPLE_ROWS, SAMPLE_CELLS // len(schema.roles)))
        sample = heapq.nsmallest(size, examples, key=lambda example: example[:2])
        cells, labels, names = ([example[at] for example in sample] for at in (2, 3, 4))
        with self._open_caches():
            rows = self._with_embeddings(cells, names, holds=True)
            targets = [y for y, row in zip(labels, rows, strict=True) if isinstance(row, dict)]
            if not (rows := [row for row in rows if isinstance(row, dict)]):
                raise ValueError(f"{self.inputs.sources[0].path} has no usable row with a label.")
            # A column of texts that is blank so far takes its width from any text.
            blank = [x for x in schema.encoded if all(row[x] is None for row in rows)]
            texts = {name: name for name in blank if schema.roles[name] == "text"}
            (filler,) = self._with_embeddings([dict.fromkeys(schema.roles) | texts], [""])
        widths = {name: len(filler[name]) for name in texts}
        blocks = choose_blocks(schema.roles, schema.run, widths, rows)
        self.schema = replace(
            schema,
            encoders={KINDS[kind].noun: each.tag or "" for kind, each in self._encoders.items()},
            blocks=weigh(blocks, rows, targets, self.inputs.task),
        )
        self.tag, self.width = self.schema.tag, sum(block.width for block in blocks)

    def __iter__(self) -> Iterator[Examples]:
        if self.kind == "rows" and not self.schema.blocks:
            if self.inputs.options.labels != "ignored":
                raise ValueError(
                    "The vectors of whole rows depend on a model's weights for the columns. Learn "
                    "the table, or name one column with `text_column` or `use_columns`."
                )
            self.fit()
        sizes = [source.size for source in self.inputs.sources]
        total = None if None in sizes or self._has_windows else sum(filter(None, sizes))
        with _progress(total) as advance, self._open_caches():
            for examples in self._batches():
                if isinstance(examples.items, list):
                    examples = self._encoded(examples, advance)
                else:
                    examples = replace(examples, vectors=examples.items)
                    advance(len(examples))
                if len(examples.vectors):
                    self._check_width(examples)
                if len(examples):
                    yield examples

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

    @cached_property
    def _encoders(self) -> dict[str, _CachedEncoder]:
        """By kind of input. Of whole rows, the user's encoder takes the texts if there are any."""
        options, embedder, given = self.inputs.options, self._embedder, self._given
        if self.kind != "rows":
            is_new = options.expected.task is None and self.tag is None
            kinds = [self.kind] if self.kind else []
            return {x: _CachedEncoder(embedder, x, self.tag, given, is_new, options) for x in kinds}
        roles = sorted(set(self.schema.encoded.values()), key=lambda role: role != "text")
        parsed, encoders = Tag.parse(self._name), {}
        for role in roles:
            kind, tag = ENCODED[role].name, self.schema.encoders.get(role)
            own = given if (parsed.kind == kind if parsed else role == roles[0]) else None
            encoders[kind] = _CachedEncoder(embedder, kind, tag, own, tag is None, options)
        return encoders

    @contextmanager
    def _open_caches(self) -> Iterator[None]:
        with ExitStack() as stack:
            for encoder in self._encoders.values():
                stack.enter_context(encoder.open(self._fills_cache))
            yield

    def _with_embeddings(self, rows: list[Row], names: list[str], holds: bool = False) -> list[Any]:
        """Each row with vectors for its texts and files, or the error of one that is unreadable."""
        found: list[Any] = [row.copy() for row in rows] if self.schema.encoded else rows
        errors = {}
        for name, role in self.schema.encoded.items():
            encoder = self._encoders[ENCODED[role].name]
            places = [at for at, row in enumerate(rows) if row[name] is not None]
            items = [rows[at][name] for at in places]
            keys = list(map(encoder.kind.content_hash, items))
            cells = Examples([names[at] for at in places], items, [None] * len(items), keys=keys)
            results = encoder.encode(cells, None, lambda _: None)  # Progress is counted in rows.
            encoder.held |= results if holds else {}
            for at, key in zip(places, keys, strict=True):
                found[at][name] = results[key]
                if isinstance(results[key], UnreadableError):
                    errors[at] = results[key]
        return [errors.get(at, row) for at, row in enumerate(found)]

    def _encode_rows(self, examples: Examples) -> Results:
        found = self._with_embeddings(examples.items, examples.ids)
        results = dict(zip(examples.keys or (), found, strict=True))
        rows = {key: row for key, row in results.items() if isinstance(row, dict)}
        vectors = encode(self.schema.blocks, list(rows.values())) if rows else ()
        return results | dict(zip(rows, vectors, strict=True))

    def _encoded(self, examples: Examples, advance: Advance) -> Examples:
        """`examples` with their hashes and vectors, less those that cannot be read."""
        assert self.kind
        is_rows = self.kind == "rows"
        key_of = self.schema.key if is_rows else self._encoders[self.kind].kind.content_hash
        keys = list(map(key_of, examples.items))
        is_known = self._known(keys) if self._known else [False] * len(keys)
        examples = replace(examples, keys=keys, has_vector=[not known for known in is_known])
        new = examples.with_vectors()
        if is_rows:
            results = self._encode_rows(new)
        else:
            results = self._encoders[self.kind].encode(new, self.width, advance)
        advance(len(examples) if is_rows else len(examples) - len(new))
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
        if widths and is_custom(self._given) and not is_rows:
            self._embedder.custom_width = widths[0]
        return replace(examples.take(usable), vectors=np.array(vectors))

    def _skip(self, examples: Examples, at: int, error: UnreadableError) -> None:
        assert examples.origins
        source = examples.origins[at]
        # A list's results have nothing but their places to say which example they are about.
        if source.is_in_memory and (source.schema is None or source.options.labels == "ignored"):
            noun = self._encoders[self.kind].kind.noun if self.kind in self._encoders else "example"
            raise ValueError(
                f"cannot read {noun} {examples.ids[at]}: {error.reason}. Leave it out."
            )
        source.used -= 1
        own = examples.own_ids[at] if examples.own_ids else None
        path = error.source if isinstance(error.source, str | os.PathLike) else None
        self.inputs.skipped.add_unread(own, examples.sources[at], error.reason, path)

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
            warn(problem)
        elif origin:
            warn(
                f"the model does not name its encoder, so nothing checks that it is "
                f"{describe(origin)}, which made {source.path}"
            )


@contextmanager
def _progress(total: int | None) -> Iterator[Advance]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=" examples", leave=False, delay=PROGRESS_DELAY) as bar:
        yield bar.update


def encode_each(examples: Examples, encoder: Any) -> Iterator[Results]:
    """Their vectors, a few at a time."""
    rows = list(zip(examples.keys or (), examples.items, examples.ids, strict=True))
    if is_custom(encoder):
        are_texts = isinstance(examples.items[0], str)
        for part in chunks(rows, TEXTS_AT_A_TIME if are_texts else SAVE_PICTURES):
            keys, items, names = map(list, zip(*part, strict=True))
            yield dict(zip(keys, _custom.encode(encoder, items, names), strict=True))
    elif isinstance(encoder, TextEncoder):
        # Texts of like length go together, so that they can share batches.
        for part in chunks(sorted(rows, key=lambda row: len(row[1].split())), TEXTS_AT_A_TIME):
            keys, texts, _ = map(list, zip(*part, strict=True))
            yield dict(zip(keys, encoder.encode(texts), strict=True))
    else:
        results = zip(examples.keys or (), encoder._encode_each(examples.items), strict=True)
        yield from map(dict, chunks(results, SAVE_PICTURES))
