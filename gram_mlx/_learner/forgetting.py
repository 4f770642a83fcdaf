"""Find the examples that a model is to forget, and take their vectors out of the cache."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._data.embedding import cache
from gram_mlx._data.embedding.embedder import Stream
from gram_mlx._data.readers.examples import own_id
from gram_mlx._data.tables.schema import Schema
from gram_mlx._engine.features.arrays import to_host
from gram_mlx._engine.features.rows import Batch, objects
from gram_mlx._engine.model import Model
from gram_mlx._learner.changes import Plan, edits, outcome
from gram_mlx._learner.example_index import Copies, ExampleIndex, contents, labelled_rows
from gram_mlx._learner.reading import Files, as_files
from gram_mlx._learner.results import Change
from gram_mlx._system.encoder_tag import identity
from gram_mlx._system.wording import first_of
from gram_mlx.encoders._pictures import read_picture
from gram_mlx.encoders._protocol import UnreadableError


class Selection:
    """Examples of a model, each selected at most once. `missing` names those that it lacks."""

    def __init__(self, model: Model) -> None:
        model.statistics("forget")
        if not model.settings.track_rows:
            raise ValueError("this model has track_rows=False, so it cannot forget")
        self._model, self._index = model, ExampleIndex(model)
        self.missing: list[str] = []
        #: The missing files, which may have been hashed but never decoded.
        self._unopened: dict[str, Path] = {}
        self._ids: set[str] = set()
        #: The selected examples that are only in the sums, and how many copies of each that is.
        self._unkept: list[Batch] = []
        self._claimed: Copies = Counter()
        #: The classes or tags whose descriptions go.
        self._described: set[Any] = set()

    def known(self, keys: Sequence[bytes]) -> list[bool]:
        """Which examples need not be encoded to be found, or to be found missing."""
        return [True] * len(keys) if self._index.all_have_keys else self._index.known(keys)

    def add_ids(self, ids: Any) -> None:
        names = as_ids(ids)
        self._ids.update(self._index.with_ids(names).ids)
        self.missing += [name for name in names if name not in self._ids]

    def add_all_but_last(self, n: int) -> None:
        self._ids.update(self._index.kept.ids()[:-n])

    def add_absent_files(self, examples: Any, may_lack: bool) -> Any:
        """Select what was learned from files that are gone. Return the other examples."""
        if (files := as_files(examples)) is None:
            return examples
        rest = []
        for path in files.paths:
            if path == "-" or files.reading.get("literal") or os.path.exists(path):
                rest.append(path)
            elif not self._add_read_from(path):
                if self._index.with_ids([path]):
                    raise ValueError(f"There is no file {path}. To forget that id, use `ids`.")
                if own_id(path) is None:
                    raise ValueError(f"{path} is no file or id. {advice_on_id(self._index, path)}")
                # Otherwise reading it gives the usual error for a mistyped name.
                (self.missing if may_lack else rest).append(path)
        if len(rest) == len(files.paths):
            return examples
        return Files(*rest, **files.reading) if rest else None

    def add_examples(self, stream: Stream) -> None:
        """Select the example with each one's id and content, or else every copy of it.

        Copies under another label stay, unless the given label is no class of the model.
        """
        for examples in stream:
            batch = self._index.batch(examples)
            held = self._index.copies(batch)
            ours, theirs = contents(held, batch)
            copies: dict[Any, list[int]] = {}
            for at, (content, label) in enumerate(zip(ours, held.labels, strict=True)):
                for mark in ((content, None), (content, label)):
                    copies.setdefault(mark, []).append(at)
            by_id = {name: at for at, name in enumerate(held.ids) if name is not None}
            chosen, marks = set[int](), set[Any]()
            for at, (content, label) in enumerate(zip(theirs, batch.labels, strict=True)):
                label = label if self._names_classes(label) else None
                own = by_id.get(batch.ids[at])
                if own is not None and ours[own] == content and label in (None, held.labels[own]):
                    chosen.add(own)
                elif (content, label) in copies:
                    marks.add((content, label))
                else:
                    self._note_missing(examples.ids[at], examples.items[at])
            chosen.update(*map(copies.__getitem__, marks))
            self._add(held[np.array(sorted(chosen), np.intp)], batch)

    def add_class(self, name: Any, stream: Stream | None, may_lack: bool) -> None:
        """Examples that the model does not keep are looked for in `stream`."""
        model, index = self._model, self._index
        if not model.task.has_classes:
            raise ValueError(
                "A model of numbers has no classes. Name the examples, or their `ids`."
            )
        if may_lack and index.space.find(name) is None:
            return
        label = index.space.require(name)
        self._described = {label} & model.descriptions.labels

        def are_members(part: Batch) -> np.ndarray:
            return np.array([label in model.task.classes_in(y) for y in part.labels], bool)

        kept, size = index.take(index.kept.where(are_members)), model.counts()[label]
        # Ids, and inputs that are not needed, may be meant as the only examples to forget.
        named, has_spare_inputs = self._ids & set(kept.ids), stream and len(kept) == size
        for examples in stream if stream and has_spare_inputs else ():
            named.update(index.kept_copies(index.batch(examples)).ids)
        if (named or has_spare_inputs) and (others := set(kept.ids) - named):
            raise ValueError(
                f"nothing was forgotten: `label` takes out all of {label!r}, which is "
                f"{len(others):,} more than you named. Give only the examples, or only the label."
            )
        self._ids.update(kept.ids)
        for batch in map(index.batch, stream if stream and len(kept) < size else ()):
            held = index.copies(batch, self._claimed)
            self._add(held[are_members(held)], batch)
        if (found := len(kept) + self._claimed.total()) < size:
            raise ValueError(
                f"nothing was forgotten: a class is taken out by subtracting its examples, and "
                f"only {found:,} of the {size:,} of {label!r} are kept in the model or are in the "
                "inputs. Name the files that it was learned from as inputs."
            )

    def require_all(self) -> None:
        missing = self.missing
        if self._unopened and (self._ids or self._unkept):
            # A damaged picture is passed over, as by `learn`, unless it was intact when learned.
            unlearned = self._unopened.keys() - set(self._index.with_ids(list(self._unopened)).ids)
            missing = [name for name in missing if name not in unlearned or self._is_intact(name)]
        if missing:
            examples = "1 example" if len(missing) == 1 else f"{len(missing):,} examples"
            raise ValueError(
                f"nothing was forgotten: the model does not hold {examples} of these, or not under "
                f"that label: {first_of(missing)}. Leave such out, or pass `ignore_missing=True`. "
                + advice_on_id(self._index, missing[0])
            )

    def plan(self, skipped: int) -> Plan:
        gone = Batch.join([self._index.with_ids(list(self._ids)), *self._unkept])
        alike = self._index.kept_copies(gone)
        staying = alike[np.array([name not in self._ids for name in alike.ids], bool)]
        change = Change(
            removed=len(gone),
            skipped=skipped + len(self.missing),
            edits=list(edits(gone, None)),
            **outcome(self._model, gone.labels, ()),
        )
        plan = Plan(self._model, gone, gone[:0], change, self._model.label_type, gone, staying)
        if not self._described:
            return plan
        change = replace(
            change, removed_classes=sorted({*change.removed_classes, *self._described})
        )
        descriptions = self._model.descriptions.without(self._described)
        return replace(plan, change=change, descriptions=descriptions)

    def _add(self, held: Batch, given: Batch) -> None:
        """Those that are only in the sums take their content hashes from `given`, for the cache."""
        self._ids.update(name for name in held.ids if name is not None)
        marks = zip(held.ids, labelled_rows(held), strict=True)
        is_new = [name is None and mark not in self._claimed for name, mark in marks]
        if len(unkept := held[np.array(is_new, bool)]):
            keys = dict(zip(given.rows.hashes().tolist(), given.keys, strict=True))
            own = objects(map(keys.get, unkept.rows.hashes().tolist()))
            self._unkept.append(replace(unkept, keys=own))
            self._claimed.update(labelled_rows(unkept))

    def _add_read_from(self, path: str) -> bool:
        """A row such as `tickets.csv:5` selects nothing, since it may now be another example."""
        if own_id(path) is None:
            return False
        found = _read_from(self._index, path)
        self._ids.update(found.ids)
        return bool(len(found))

    def _note_missing(self, name: str, item: Any) -> None:
        if isinstance(item, str) and item != name and self._index.with_ids([item]):
            raise ValueError(f"{item!r} was given as a text. To forget that id, use `ids`.")
        self.missing.append(name)
        if isinstance(item, Path):
            self._unopened[name] = item

    def _is_intact(self, name: str) -> bool:
        try:
            read_picture(self._unopened[name], side=8)
        except UnreadableError as error:
            return error.may_be_intact
        return True

    def _names_classes(self, label: Any) -> bool:
        """False for a name that is no class, such as that of a folder `to-delete`."""
        if label is None or not self._model.task.has_classes:
            return label is not None
        names = self._model.task.classes_in(label)
        return bool(names) and all(self._index.space.find(name) is not None for name in names)


def purge_cache(model: Model, gone: Batch, staying: Batch) -> None:
    """Delete the vectors of `gone`, except those that an example in `staying` shares."""
    tag = model.settings.encoder
    if not (tag and cache.exists()):
        return
    schema = Schema.of(model.columns)
    prefixes = schema.cache_prefixes(*(set(each.keys) - {None} for each in (gone, staying)))
    for encoder in schema.encoders.values() if schema.is_rows else [tag]:
        cache.purge(identity(encoder) or encoder, prefixes)
    has_no_key = np.array([key is None for key in gone.keys], bool)
    if len(hashes := np.setdiff1d(gone.rows.hashes()[has_no_key], staying.rows.hashes())):
        tag = identity(tag) or tag
        cache.purge(tag, list(_keys_of_vectors(model, tag, hashes)))


def _keys_of_vectors(model: Model, tag: str, hashes: np.ndarray) -> Iterator[bytes]:
    """An example that was learned as a vector has no content hash, so look for the vector."""
    for part in cache.scan(tag, model.feature_map.width):
        rows = model.feature_map.quantise(np.array(list(part.values())))
        yield from compress(part, np.isin(rows.hashes(), hashes))


def advice_on_id(index: ExampleIndex, name: str) -> str:
    """What to do about an id, or an example, that the model does not hold."""
    if len(there := _read_from(index, name)):
        ids = ", ".join(there.ids[:3]) + (" and more" if len(there) > 3 else "")
        return f"What was learned from {name}, as it was then, goes by {ids}."
    if not index.model.keeps_all():
        return "It does not keep all its examples, and finds those by their content, never by id."
    return "`examples` lists the ids that it has."


def _read_from(index: ExampleIndex, path: str) -> Batch:
    """The kept examples whose source is this row or file, or is in this file or folder."""
    starts = tuple(os.path.abspath(path) + mark for mark in "/:")

    def are_from_path(part: Batch) -> Iterable[bool]:
        return (x and f"{os.path.abspath(x)}/".startswith(starts) for x in part.sources)

    return index.take(index.kept.where(are_from_path))


def is_one_id(ids: Any) -> bool:
    return isinstance(ids, str) or not isinstance(ids, Iterable) or getattr(ids, "ndim", 1) == 0


def as_ids(ids: Any) -> list[str]:
    return list(map(str, [ids] if is_one_id(ids) else to_host(ids)))
