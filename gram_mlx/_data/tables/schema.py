"""What a model remembers of its table. A model file holds it as JSON, in its `columns`."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from gram_mlx._data.tables.blocks import Block, Row, WideRow
from gram_mlx._system.encoder_tag import Tag, identity
from gram_mlx.encoders._kinds import KINDS

#: The roles whose cells an encoder takes, with their kinds of input.
ENCODED = {kind.noun: kind for kind in KINDS.values()}
#: What programs write for a blank. "none" and "unknown" are answers, and so are not among these.
BLANKS = ("#div/0!", "#n/a", "#num!", "#ref!", "#value!", "<na>", "\\n", "n/a", "na", "nan", "null")
_SHORTEST_DISTINCT_TRACE = 4  # bytes


@dataclass(frozen=True)
class Schema:
    """An example is a whole row, or else one text, picture, sound or vector."""

    #: The columns that make an example, in the order of the first table.
    roles: Mapping[str, str] = field(default_factory=dict)
    is_rows: bool = False
    #: The columns whose role the user, or the table's own types, gave.
    given: Sequence[str] = ()
    labels: Sequence[str] = ()
    id: str | None = None
    #: The number of columns in a table with no header, whose names count from 1.
    width: int | None = None

    # The rest is for whole rows.
    #: The unit of each column of amounts that has one.
    units: Mapping[str, str] = field(default_factory=dict)
    #: The decimal mark of numbers that come as strings in a frame, a dict or JSON.
    decimal: str = "."
    #: The words, in lower case, that are a gap among categories and texts.
    blanks: Sequence[str] = BLANKS
    #: The columns of a wide run of numbers, which is one block.
    run: Sequence[str] = ()
    #: How many bytes of each encoded cell's hash a row's key ends with.
    trace_bytes: int = 8
    #: The tag of the encoder for each role that needs one.
    encoders: Mapping[str, str] = field(default_factory=dict)
    blocks: Sequence[Block] = ()

    @classmethod
    def of(cls, columns: Mapping[str, Any] | None) -> "Schema":
        """From a model's `columns`."""
        try:
            schema = cls(**columns or {})
            return replace(schema, blocks=[Block(**x) for x in (columns or {}).get("blocks", ())])
        except TypeError:
            raise ValueError("The model's record of its columns is damaged.") from None

    def to_json(self) -> dict[str, Any] | None:
        """For a model's `columns`. A field that has its default is left out."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        values["blocks"] = [block.to_json() for block in self.blocks]
        plain, defaults = json.loads(json.dumps([values, vars(Schema())]))
        return {name: value for name, value in plain.items() if value != defaults[name]} or None

    @property
    def tag(self) -> str:
        """The encoder tag of whole rows: a hash of all that decides their vectors."""
        encoders = {role: identity(tag) for role, tag in self.encoders.items()}
        decisive = json.dumps([[x.to_json() for x in self.blocks], encoders], sort_keys=True)
        revision = hashlib.sha256(decisive.encode()).hexdigest()
        return str(Tag("rows", "whole rows", revision, "blocks-v1"))

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names of a vector's entries, where each is a column."""
        is_named = set(self.roles.values()) == {"number"} and self.width is None
        return tuple(self.roles) if is_named and not self.is_rows else None

    @cached_property
    def encoded(self) -> dict[str, str]:
        """The roles of the columns of texts, pictures and sounds."""
        return {name: role for name, role in sorted(self.roles.items()) if role in ENCODED}

    def key(self, row: Row) -> bytes:
        """The hash of a row's cells, which ends with the start of each encoded cell's own hash.

        A model need not keep the cells, yet forgetting must take their vectors from the cache.
        """
        hashes = {
            name: ENCODED[role].content_hash(row[name])
            for name, role in self.encoded.items()
            if row[name] is not None
        }
        cells = {name: hashes[name].hex() if name in hashes else row[name] for name in self._apart}
        run = row.run.astype("<f8").tobytes() if isinstance(row, WideRow) else b""
        key = hashlib.sha256(json.dumps(cells, sort_keys=True).encode() + run).digest()
        traces = b"".join(hashes.get(name, key)[: self.trace_bytes] for name in self.encoded)
        return key[: max(16, len(key) - len(traces))] + traces

    def cache_prefixes(self, gone: set[bytes], staying: set[bytes]) -> set[bytes]:
        """How the cache's keys start for the examples that are `gone`, but not those `staying`."""
        if not self.is_rows:
            return gone - staying
        size, places = self.trace_bytes, range(1, len(self.encoded) + 1)
        ours, shared = (
            {key[len(key) - size * at :][:size] for key in keys for at in places}
            for keys in (gone, staying)
        )
        # Other cells share a short trace by chance, and sparing it would leave forgotten vectors.
        return ours - shared if size >= _SHORTEST_DISTINCT_TRACE else ours

    def with_paths(self, kept: Row) -> dict[str, Any]:
        """A row that a model keeps. It is saved as JSON, which has no type for a path."""
        files = (name for name, role in self.encoded.items() if role != "text" and kept.get(name))
        return {**kept, **{name: Path(kept[name]) for name in files}}

    def describe(self) -> dict[str, dict[str, Any]] | None:
        """The role of each column, and its share of the weight."""
        weights = dict.fromkeys(self.roles, 0.0)
        for block in self.blocks:
            for name in (block.column, *block.others) if block.form != "gap" else ():
                weights[name] += block.weight / (1 + len(block.others))
        total = sum(weights.values())
        return {
            name: {"role": role, "weight": round(weights[name] / total, 3) if total else None}
            for name, role in self.roles.items()
        } or None

    @cached_property
    def _apart(self) -> list[str]:
        return list(self.roles.keys() - set(self.run))
