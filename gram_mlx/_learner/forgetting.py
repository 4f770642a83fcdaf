"""Find in a model the examples that are to be forgotten, before anything is changed."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._data.embedding.embedder import Stream
from gram_mlx._engine.features.arrays import to_host
from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rows import Batch, objects
from gram_mlx._engine.model import Model
from gram_mlx._learner.changes import Plan, edits, outcome
from gram_mlx._learner.example_index import ExampleIndex
from gram_mlx._learner.files import Files, as_files
from gram_mlx._learner.paths import first_of
from gram_mlx._learner.results import Change
from gram_mlx.encoders._pictures import read_picture
from gram_mlx.encoders._protocol import UnreadableError


class Selection:
    """Examples of a model, each taken at most once. `missing` names those that it lacks."""

    def __init__(self, model: Model) -> None:
        model.statistics("forget")
        if not model.settings.track_rows:
            raise ValueError("this model has track_rows=False, so it cannot forget")
        self._model, self._index = model, ExampleIndex(model)
        self.missing: list[str] = []
        #: The missing files, which may have been hashed but never decoded.
        self._unopened: dict[str, Path] = {}
        self._positions: set[int] = set()
        self._unkept: list[Batch] = []
        #: Marks of the sets of copies that have been taken, so that no repeat takes them again.
        self._seen: set[tuple[Any, ...]] = set()

    def known(self, keys: Sequence[bytes]) -> list[bool]:
        """Which examples need not be encoded to be found, or to be found missing."""
        return [True] * len(keys) if self._index.all_have_keys else self._index.known(keys)

    def take_ids(self, ids: Any) -> None:
        names = as_ids(ids)
        positions = self._index.kept.find("ids", names)
        self._positions.update(positions.tolist())
        held = set(self._index.take(positions).ids)
        self.missing += [name for name in names if name not in held]

    def take_from_absent(self, examples: Any, may_lack: bool) -> Any:
        """Take what was learned from files that are gone, by the ids. Return the other examples."""
        if (files := as_files(examples)) is None:
            return examples
        rest = []
        for path in files.paths:
            if path == "-" or files.reading.get("literal") or os.path.exists(path):
                rest.append(path)
            elif not self._take_from(path):
                # Otherwise reading it gives the usual error for a mistyped name.
                (self.missing if may_lack else rest).append(path)
        if len(rest) == len(files.paths):
            return examples
        return Files(*rest, **files.reading) if rest else None

    def take_examples(self, stream: Stream) -> None:
        """Take every copy of each example: under its label if the model knows that, or any."""
        for examples in stream:
            batch = self._index.batch(examples)
            unkept = []
            for at, copies in enumerate(self._index.copies(batch)):
                labels = copies.labels()
                if self._names_classes(batch.labels[at]):
                    labels = [label for label in labels if label == batch.labels[at]]
                for label in labels:
                    kept = copies.kept.get(label, {})
                    if kept and self._is_first("kept", next(iter(kept)), len(kept)):
                        self._positions.update(kept)
                unkept.append({label: copies.unkept[label] for label in labels})
                if not labels:
                    self.missing.append(examples.ids[at])
                    if isinstance(examples.items[at], Path):
                        self._unopened[examples.ids[at]] = examples.items[at]
            self._take_unkept(batch, unkept)

    def take_class(self, name: Any, stream: Stream | None, may_lack: bool) -> None:
        """Examples that the model does not keep are looked for in `stream`."""
        model, index = self._model, self._index
        if not model.task.has_classes:
            raise ValueError(
                "A model of numbers has no classes. Name the examples, or their `ids`."
            )
        if may_lack and index.space.find(name) is None:
            return
        label, classes_in = index.space.require(name), model.task.classes_in
        positions = index.kept.where(lambda part: (label in classes_in(y) for y in part.labels))
        self._positions.update(positions.tolist())
        size, found = model.counts()[label], len(positions)
        for examples in stream if stream and found < size else ():
            found += self._take_members(label, index.batch(examples))
        if found < size:
            raise ValueError(
                f"nothing was forgotten: a class is taken out by subtracting its examples, and "
                f"only {found:,} of the {size:,} of {label!r} are kept in the model or are in the "
                "inputs. Name the files that it was learned from as inputs."
            )

    def require_all(self) -> None:
        missing = self.missing
        if self._unopened and (self._positions or self._unkept):
            # A damaged picture is passed over, as by `learn`, unless it was intact when learned.
            learned = self._index.take(self._index.kept.find("ids", list(self._unopened))).ids
            unlearned = self._unopened.keys() - set(learned)
            missing = [name for name in missing if name not in unlearned or self._is_intact(name)]
        if not missing:
            return
        hint = "A file that has changed since it was learned is found by its id (`ids`)."
        if not self._model.keeps_all():
            hint = (
                "The model does not keep all its examples, so it finds those by their vectors, "
                "never by id. If another machine encoded them, forget them there."
            )
        examples = "1 example" if len(missing) == 1 else f"{len(missing):,} examples"
        raise ValueError(
            f"nothing was forgotten: the model does not hold {examples} of these, or not under "
            f"that label: {first_of(missing)}. Leave such out, or pass `ignore_missing=True`. "
            + hint
        )

    def plan(self, skipped: int) -> Plan:
        kept = self._index.take(np.array(sorted(self._positions), np.intp))
        gone = Batch.join([kept, *self._unkept])
        change = Change(
            removed=len(gone),
            skipped=skipped + len(self.missing),
            edits=list(edits(gone, None)),
            **outcome(self._model, gone.labels, ()),
        )
        alike = np.union1d(
            self._index.kept.find("keys", gone.keys),
            self._index.kept.find("hashes", gone.rows.hashes()),
        )
        staying = self._index.take(np.setdiff1d(alike, list(self._positions)))
        return Plan(self._model, gone, gone[:0], gone, staying, change, self._model.label_type)

    def _take_from(self, path: str) -> bool:
        starts = tuple(os.path.normpath(path) + mark for mark in "/:")

        def are_from_path(part: Batch) -> Iterable[bool]:
            return (name and f"{os.path.normpath(name)}/".startswith(starts) for name in part.ids)

        positions = self._index.kept.where(are_from_path)
        self._positions.update(positions.tolist())
        return bool(len(positions))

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

    def _is_first(self, *mark: Any) -> bool:
        is_first = mark not in self._seen
        self._seen.add(mark)
        return is_first

    def _take_members(self, label: Label, batch: Batch) -> int:
        classes_in = self._model.task.classes_in
        unkept = [
            {own: number for own, number in copies.unkept.items() if label in classes_in(own)}
            for copies in self._index.copies(batch)
        ]
        return self._take_unkept(batch, unkept)

    def _take_unkept(self, batch: Batch, unkept: list[dict[Any, int]]) -> int:
        """Take so many copies of each row under each label, and return how many that is in all."""
        picked = [
            (at, label)
            for at, digest in enumerate(batch.rows.hashes().tolist())
            for label, copies in unkept[at].items()
            if copies and self._is_first("unkept", digest, label)
            for _ in range(copies)
        ]
        if picked:
            places, labels = zip(*picked, strict=True)
            taken = batch[np.array(places)]
            self._unkept.append(Batch(taken.rows, objects(labels), keys=taken.keys))
        return len(picked)


def is_one_id(ids: Any) -> bool:
    return isinstance(ids, str) or not isinstance(ids, Iterable) or getattr(ids, "ndim", 1) == 0


def as_ids(ids: Any) -> list[str]:
    return list(map(str, [ids] if is_one_id(ids) else to_host(ids)))
