"""Whole rows with their vectors: embed their texts and pictures, and join all the columns.

A model's `columns` has its `layout`, its `blocks`, and the tags of its `encoders` by role. The
model's own encoder tag is a hash of the last two, so vectors of other columns never mix with it.
"""

import hashlib
import heapq
import json
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from gram_mlx._data.embedding.embedder import Embedder, Known, Stream
from gram_mlx._data.readers.columns import Layout
from gram_mlx._data.readers.examples import Examples, joint_batches, listing
from gram_mlx._data.readers.inputs import Inputs
from gram_mlx._data.readers.labels import Speller
from gram_mlx._data.readers.listed import Listed
from gram_mlx._data.readers.options import Expected, Options
from gram_mlx._system.encoder_tag import Tag, identity
from gram_mlx.encoders import _rows
from gram_mlx.encoders._kinds import KINDS
from gram_mlx.encoders._rows import Block, Row
from gram_mlx.encoders._rows_weights import weigh

#: The scales and weights come from this many rows: those with the least hashes.
SAMPLE_ROWS = 8192
_KINDS = {kind.noun: kind for kind in KINDS.values() if kind.encoder}
_TRACE_BYTES = 16


def open_stream(
    embedder: Embedder, inputs: Inputs, known: Known | None, fills_cache: bool
) -> Stream:
    """The stream for inputs of any kind."""
    expected, kinds = inputs.options.expected, {source.kind for source in inputs.sources}
    if kinds == {"rows"}:
        return RowStream(embedder, inputs, known, fills_cache)
    if "rows" in kinds:
        raise ValueError("Some inputs are whole rows and some are not. Give one kind.")
    if expected.kind == "rows" and kinds != {"vectors"}:
        raise ValueError(
            f"The model takes whole rows, with {listing(Layout.of(expected.columns).roles)}. Give "
            "a table, a data frame or a list of dicts."
        )
    return Stream(embedder, inputs, known, fills_cache)


class RowStream(Stream):
    """Unless the model has fixed the `columns`, `fit` chooses them, and so the tag and width."""

    def __init__(
        self, embedder: Embedder, inputs: Inputs, known: Known | None, fills_cache: bool
    ) -> None:
        expected = inputs.options.expected
        self.inputs, self.tag, self.width, self.kind = (
            inputs,
            expected.encoder,
            expected.width,
            "rows",
        )
        self._embedder, self._known, self._fills_cache = embedder, known, fills_cache
        self.columns: dict[str, Any] = {
            **(expected.columns or {}),
            "layout": inputs.sources[0].layout,
        }
        self._roles = Layout.of(self.columns).roles
        self._embedded = {
            name: role for name, role in sorted(self._roles.items()) if role in _KINDS
        }
        self._tags: dict[str, str] = dict(self.columns.get("encoders", {}))
        self._blocks = _blocks_of(self.columns)
        #: The sample's rows with their embeddings, by key, so that none is encoded twice.
        self._sample: dict[bytes, Row] = {}

    def fit(self) -> None:
        """Choose the blocks, and their weights if the rows have labels."""
        spell = Speller(self.inputs.task, ()).label
        examples = (
            (self._key(row), repr(label), row, label)
            for part in joint_batches(self.inputs.sources)
            for row, label in zip(part.items, map(spell, part.labels), strict=True)
        )
        sample = heapq.nsmallest(SAMPLE_ROWS, examples, key=lambda example: example[:2])
        if not sample:
            raise ValueError(f"{self.inputs.sources[0].path} has no row with a label.")
        keys, _, rows, labels = zip(*sample, strict=True)
        rows = self._with_embeddings(rows)
        self._sample = dict(zip(keys, rows, strict=True)) if self._embedded else {}
        blocks = _rows.choose_blocks(self._roles, rows)
        self._blocks = weigh(blocks, rows, lambda at: self._targets([labels[i] for i in at]))
        used = {role: tag for role, tag in self._tags.items() if role in self._roles.values()}
        self.columns |= {"blocks": list(map(asdict, self._blocks)), "encoders": used}
        decisive = [self.columns["blocks"], {role: identity(tag) for role, tag in used.items()}]
        revision = hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()
        self.tag = str(Tag("rows", "whole rows", revision, "blocks-v1"))
        self.width = sum(block.width for block in self._blocks)

    def __iter__(self) -> Iterator[Examples]:
        if not self._blocks:
            if self.inputs.options.labels != "ignored":
                raise ValueError(
                    "The vectors of whole rows depend on a model's weights for the columns. Learn "
                    "the table, or name one column with `text_column` or `use_columns`."
                )
            self.fit()
        for examples in self.inputs:
            keys = list(map(self._key, examples.items))
            is_known = self._known(keys) if self._known else [False] * len(keys)
            examples = replace(examples, keys=keys, has_vector=[not known for known in is_known])
            new = examples.with_vectors()
            rows = dict(zip(new.keys or (), new.items, strict=True))
            missing = [key for key in rows if key not in self._sample]
            rows = dict(
                zip(missing, self._with_embeddings([rows[key] for key in missing]), strict=True)
            )
            ready = [rows.get(key) or self._sample[key] for key in new.keys or ()]
            yield replace(examples, vectors=_rows.encode(self._blocks, ready))

    def _key(self, row: Row) -> bytes:
        """The hash of the cells. Its end has the start of each embedded cell's own hash."""
        hashes = {
            name: _KINDS[role].content_hash(row[name])
            for name, role in self._embedded.items()
            if row[name] is not None
        }
        cells = {**row, **{name: digest.hex() for name, digest in hashes.items()}}
        key = hashlib.sha256(json.dumps(cells, sort_keys=True).encode()).digest()
        size = _trace_size(len(self._embedded))
        traces = b"".join(hashes.get(name, key)[:size] for name in self._embedded)
        return key[: len(key) - len(traces)] + traces

    def _with_embeddings(self, rows: Sequence[Row]) -> Any:
        found = [dict(row) for row in rows] if self._embedded else rows
        for name, role in self._embedded.items():
            if filled := [row for row in found if row[name] is not None]:
                for row, vector in zip(
                    filled, self._embed(role, [row[name] for row in filled]), strict=True
                ):
                    row[name] = vector  # type: ignore[index]
        return found

    def _embed(self, role: str, items: list[Any]) -> np.ndarray:
        """The user's encoder is for the texts if there are any, and otherwise for the files."""
        options, embedder, tag = self.inputs.options, self._embedder, self._tags.get(role)
        given = options.encoder or embedder.given
        own = Tag.parse(given if isinstance(given, str | None) else given.tag)
        chosen = "text" if "text" in self._embedded.values() else min(self._embedded.values())
        if not (own.kind == _KINDS[role].name if own else role == chosen):
            embedder, given = copy(embedder), None
            embedder.given = None
        expected = Expected(options.task, tag, _KINDS[role].name) if tag else Expected()
        prefix = options.prefix if role == "text" else None
        reading = Options(
            encoder=given, prefix=prefix, cache=options.cache, labels="ignored", expected=expected
        )
        stream = Stream(embedder, Inputs([Listed(items)], reading), None, self._fills_cache)
        vectors = np.concatenate([part.vectors for part in stream])
        self._tags.setdefault(role, stream.tag or "")
        return vectors

    def _targets(self, labels: list[Any]) -> np.ndarray:
        """A column for each class or tag among `labels`, or each number at a spread of one."""
        task = self.inputs.task
        if labels[0] is None:
            return np.zeros((len(labels), 1))
        if not task.has_classes:
            numbers = np.array(labels, np.float64)
            numbers /= np.abs(numbers).max(axis=0).clip(1e-300)
            return numbers / numbers.std(axis=0).clip(1e-12)
        names = sorted({name for label in labels for name in task.classes_in(label)})
        places = {name: at for at, name in enumerate(names)}
        targets = np.zeros((len(labels), len(names)))
        for row, label in zip(targets, labels, strict=True):
            row[[places[name] for name in task.classes_in(label)]] = 1
        return targets


def is_of_rows(columns: dict[str, Any] | None) -> bool:
    return "blocks" in (columns or {})


def _blocks_of(columns: dict[str, Any] | None) -> list[Block]:
    try:
        return [Block(**block) for block in (columns or {}).get("blocks", ())]
    except TypeError:
        raise ValueError("The model's record of its columns is damaged.") from None


def reopened(expected: Expected) -> Expected:
    """What lets a model of whole rows guess their roles and fit their blocks again."""
    assert expected.columns
    columns = {
        "layout": expected.columns["layout"] | {"is_fixed": False},
        "encoders": expected.columns["encoders"],
    }
    return replace(expected, encoder=None, width=None, columns=columns)


def describe_columns(columns: dict[str, Any] | None) -> dict[str, dict[str, Any]] | None:
    """The role of each column that the model remembers, and its share of the weight."""
    roles = Layout.of(columns).roles
    weights = dict.fromkeys(roles, 0.0)
    for block in _blocks_of(columns):
        weights[block.column] += 0 if block.form == "gap" else block.weight
    total = sum(weights.values())
    return {
        name: {"role": role, "weight": round(weights[name] / total, 3) if total else None}
        for name, role in roles.items()
    } or None


def cache_prefixes(
    tag: str | None, columns: dict[str, Any] | None, keys: set[bytes]
) -> dict[str, set[bytes]]:
    """For each encoder's tag, how the cache's keys start for the examples with these keys."""
    if not (columns and is_of_rows(columns)):
        return {tag: keys} if tag else {}
    count = sum(role in _KINDS for role in Layout.of(columns).roles.values())
    size = _trace_size(count)
    traces = {key[len(key) - size * (at + 1) :][:size] for key in keys for at in range(count)}
    return dict.fromkeys(columns["encoders"].values(), traces)


def _trace_size(columns: int) -> int:
    """In bytes. A short trace only makes `forget` take more from the cache than it must."""
    return min(8, _TRACE_BYTES // max(1, columns))
