"""Find in a model the examples that are to be forgotten, before anything is changed."""

import os
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._embedding.cache import Cache
from gram_mlx._embedding.stream import Inputs
from gram_mlx._features.labels import Label
from gram_mlx._features.rows import Batch, Rows, objects
from gram_mlx._learner.files import Files, as_files
from gram_mlx._learner.holdings import Holdings, positions
from gram_mlx._learner.paths import first_of
from gram_mlx._learner.plan import Plan, class_counts, names_in, outcome
from gram_mlx._learner.results import Change
from gram_mlx._readers.label_space import LabelSpace
from gram_mlx.encoders._pictures import UnreadablePictureError, read_picture


class _Everything:
    def __contains__(self, key: object) -> bool:
        return True


class Selection:
    """Examples of a model, each taken at most once. `missing` names those that it lacks."""

    def __init__(self, held: Holdings) -> None:
        self._held, self._model = held, held.model
        self._model.statistics("forget")
        if not self._model.settings.track_rows:
            raise ValueError("this model has track_rows=False, so it cannot forget")
        self.missing: list[str] = []
        #: The missing pictures, which may have been hashed but never decoded.
        self._unopened: dict[str, Path] = {}
        self._space = LabelSpace(class_counts(self._model))
        self._places: set[int] = set()
        self._unkept: list[Batch] = []
        self._seen: set[tuple[int, Any]] = set()

    @property
    def known(self) -> Container[bytes]:
        """The content hashes of the examples that need not be encoded to be found."""
        return _Everything() if self._held.all_have_keys else self._held.by_key

    def take_ids(self, ids: Iterable[Any]) -> None:
        by_id = positions(self._held.kept.ids.tolist())
        for name in map(str, [ids] if isinstance(ids, str | os.PathLike | int) else ids):
            self._places.update(by_id.get(name, ()))
            if name not in by_id:
                self.missing.append(name)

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

    def take_examples(self, inputs: Inputs) -> None:
        """Take every copy of each example: under its label if the model knows that, or any."""
        for chunk in inputs:
            nothing: Sequence[bytes | None] = [None] * len(chunk.ids)
            rows, keys = self._held.rows(chunk), chunk.keys or nothing
            labels = list(map(self._own_label, chunk.labels))
            places, unkept = self._held.places(rows, keys), self._held.unkept_labels(rows, labels)
            for at, label in enumerate(labels):
                if label is not None:
                    places[at] = [p for p in places[at] if self._held.kept.labels[p] == label]
                    unkept[at] = [other for other in unkept[at] if other == label]
                self._places.update(places[at])
                if not (places[at] or unkept[at]):
                    self.missing.append(chunk.ids[at])
                    if chunk.items and isinstance(chunk.items[at], Path):
                        self._unopened[chunk.ids[at]] = chunk.items[at]
            self._take_unkept(rows, unkept, keys)

    def take_class(self, name: Any, inputs: Inputs | None, cache: Cache, may_lack: bool) -> None:
        """Examples that the model does not keep are looked for in `inputs` and `cache`."""
        model, kept = self._model, self._held.kept
        if model.task.name == "numbers":
            raise ValueError("A model of numbers has no classes. Name the examples, or their --id.")
        if may_lack and self._space.find(name) is None:
            return
        label = self._space.require(name)
        places = [at for at, own in enumerate(kept.labels) if label in names_in(model, own)]
        self._places.update(places)
        size, found = model.counts()[label], len(places)
        for chunk in inputs if inputs and found < size else ():
            found += self._take_members(label, self._held.rows(chunk), chunk.keys)
        for entries in cache.scan() if found < size else ():
            rows = model.feature_map.quantise(np.array(list(entries.values())))
            found += self._take_members(label, rows, list(entries))
        if found < size:
            raise ValueError(
                f"nothing was forgotten: a class is taken out by subtracting its examples, and "
                f"only {found:,} of the {size:,} of {label!r} are in the model, the cache or the "
                "inputs. Name the files that it was learned from as inputs."
            )

    def require_all(self) -> None:
        missing = self.missing
        if missing and (self._places or self._unkept):
            # A damaged picture is passed over, as by `learn`, unless it was sound when learned.
            learned = set(self._held.kept.ids)
            unlearned = self._unopened.keys() - learned
            missing = [name for name in missing if name not in unlearned or self._is_sound(name)]
        if not missing:
            return
        hint = "A file that has changed since it was learned is found by its --id."
        if not self._model.keeps_all():
            hint = (
                "The model does not keep all its examples, so it finds those by their vectors, "
                "never by id. If another machine encoded them, forget them there."
            )
        examples = "1 example" if len(missing) == 1 else f"{len(missing):,} examples"
        raise ValueError(
            f"nothing was forgotten: the model does not hold {examples} of these, or not under "
            f"that label: {first_of(missing)}. Leave such out, or pass --ignore-missing. {hint}"
        )

    def plan(self, skipped: int) -> Plan:
        kept = self._held.kept
        gone = Batch.join([kept[np.array(sorted(self._places), np.intp)], *self._unkept])
        change = Change(
            removed=len(gone),
            skipped=skipped + len(self.missing),
            edits=[(name, label, None) for name, label in zip(gone.ids, gone.labels, strict=True)],
            **outcome(self._model, gone.labels, ()),
        )
        return Plan(self._model, gone, kept[:0], gone, change)

    def _take_from(self, path: str) -> bool:
        starts = tuple(os.path.normpath(path) + mark for mark in "/:")
        places = [
            at
            for at, name in enumerate(self._held.kept.ids)
            if name and f"{os.path.normpath(name)}/".startswith(starts)
        ]
        self._places.update(places)
        return bool(places)

    def _is_sound(self, name: str) -> bool:
        try:
            read_picture(self._unopened[name], side=8)
        except UnreadablePictureError as error:
            return error.may_be_sound
        return True

    def _own_label(self, label: Any) -> Any:
        """None for a name that is no class, such as that of a folder `to-delete`."""
        if label is None or self._model.task.name == "numbers":
            return label
        if self._model.task.name == "classes":
            return self._space.find(label)
        tags = [tag for tag in map(self._space.find, label) if tag is not None]
        return tuple(sorted(tags)) if tags and len(tags) == len(label) else None

    def _take_members(self, label: Label, rows: Rows, keys: Sequence[bytes | None] | None) -> int:
        labels = [
            [own for own in copies if label in names_in(self._model, own)]
            for copies in self._held.unkept_labels(rows)
        ]
        return self._take_unkept(rows, labels, keys or [None] * len(rows))

    def _take_unkept(
        self, rows: Rows, labels: list[list[Any]], keys: Sequence[bytes | None]
    ) -> int:
        """Take a copy of each row for each of its `labels`, and return how many that is."""
        if not any(labels):
            return 0
        picked = []
        for at, digest in enumerate(rows.hashes().tolist()):
            picked += [(at, label) for label in labels[at] if (digest, label) not in self._seen]
            self._seen.update((digest, label) for label in labels[at])
        if picked:
            index = np.array([at for at, _ in picked])
            owners, nameless = objects([label for _, label in picked]), [None] * len(picked)
            self._unkept.append(Batch(rows[index], owners, objects(nameless), objects(keys)[index]))
        return len(picked)
