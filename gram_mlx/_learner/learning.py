"""Give a model examples: add those that it lacks, or correct the labels of those that it has."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gram_mlx._data.embedding.embedder import Stream
from gram_mlx._data.readers.examples import Examples
from gram_mlx._data.readers.labels import Speller, from_python
from gram_mlx._data.readers.listed import Listed
from gram_mlx._engine.features.rows import Batch
from gram_mlx._engine.model import Model
from gram_mlx._learner.changes import Plan, edits, outcome
from gram_mlx._learner.example_index import ExampleIndex
from gram_mlx._learner.forgetting import as_ids, is_one_id
from gram_mlx._learner.label_space import ready_for
from gram_mlx._learner.new_model import NewModel
from gram_mlx._learner.paths import first_of
from gram_mlx._learner.reading import Reader, expected_by
from gram_mlx._learner.results import Change
from gram_mlx._system.errors import InputWarning


@dataclass(frozen=True)
class Intake:
    """Examples to learn, and the model that is to take them, which may be new or a copy."""

    index: ExampleIndex
    stream: Stream
    examples: Iterable[Examples]
    label_type: type | None
    is_new: bool

    def with_picks(self, picks: Mapping[bytes, str]) -> "Intake":
        """`picks` says how `suggest` picked examples, by their content."""

        def marked(part: Examples) -> Examples:
            given = zip(part.picks or [None] * len(part), part.contents(), strict=True)
            return replace(part, picks=[pick or picks.get(content) for pick, content in given])

        return replace(self, examples=map(marked, self.examples)) if picks else self


def take_in(
    reader: Reader, wanted: NewModel, model: Model | None, given: Listed, may_refit: bool = False
) -> Intake:
    expected, known = expected_by(model), None
    if model:
        model.statistics("learn")
        if may_refit:
            expected = wanted.expected_by_sync(expected)
        else:
            wanted.check_scaler(model)
        # Fitting the scaler again takes every example's vector.
        known = None if may_refit and model.feature_map.scaler else ExampleIndex(model).known
    return intake_of(reader.open(given, expected, "required", "train", known), wanted, model)


def intake_of(stream: Stream, wanted: NewModel, model: Model | None) -> Intake:
    is_new = model is None
    model, examples = (model, stream) if model else wanted.made_for(stream)
    model, space, label_type = ready_for(model, stream.inputs.classes, stream.inputs.label_types)
    return Intake(ExampleIndex(model, space), stream, examples, label_type, is_new)


def learn(intake: Intake, spare: Model | None) -> Change:
    """Learn the examples that the model lacks. One that the inputs have twice counts twice.

    A `spare` copy of the model, which a failure can throw away, learns them batch by batch in flat
    memory. Without one, the model itself learns them in one step at the end.
    """
    index, stream = intake.index, intake.stream
    model, target = index.model, spare or index.model
    before, rows_before = model.class_counts(), model.rows()
    can_tell = model.settings.track_rows or model.keeps_all()
    if not model.settings.track_rows and not model.settings.keep_examples:
        warnings.warn("this model has track_rows=False, so repeats go unnoticed", stacklevel=3)
    conflicts = _Conflicts(index, _has_ids(stream) and model.settings.keep_examples)
    known, waiting = 0, []
    for batch in map(index.batch, intake.examples):
        if rows_before and can_tell:
            is_new = conflicts.find_new(batch)
            known += int((~is_new).sum())
            batch = batch[is_new]
        conflicts.check_ids(batch)
        if len(batch) and spare:
            spare.add(batch)
        elif len(batch):
            waiting.append(batch)
    conflicts.warn()
    if waiting:
        model.add(Batch.join(waiting))
    if target.rows() > rows_before or spare:
        target.configure(label_type=intake.label_type)
        target.index().prepare()
    return Change(
        added=target.rows() - rows_before,
        already_known=known,
        skipped=stream.skipped,
        examples=target.rows(),
        new_classes=[name for name in target.class_counts() if name not in before],
    )


def _has_ids(stream: Stream) -> bool:
    inputs = stream.inputs
    return bool(inputs.options.id_column or inputs.schema.id or inputs.sources[0].is_in_memory)


class _Conflicts:
    """Where new examples disagree with those held, in their labels or their ids."""

    def __init__(self, index: ExampleIndex, checks_ids: bool) -> None:
        self._index, self._checks_ids = index, checks_ids
        self._seen = 0
        self._contents: dict[str, Hashable] = {}
        self._relabelled: list[str] = []
        self._renamed: list[str] = []
        self._shared: list[str] = []

    def find_new(self, batch: Batch) -> np.ndarray:
        """Which rows the model lacks under their label."""
        is_new, ids_of = np.empty(len(batch), bool), dict[int, set[str | None]]()
        found = zip(self._index.copies(batch), batch.labels, batch.ids, strict=True)
        for at, (copies, label, name) in enumerate(found):
            is_new[at] = label not in copies.kept and label not in copies.unkept
            if is_new[at] and (copies.kept or copies.unkept):
                self._relabelled.append(
                    f"example {self._seen + at if name is None else name} was learned as "
                    f"{copies.labels()[0]!r}, and now counts as {label!r} as well"
                )
            elif self._checks_ids and name is not None and (kept := copies.kept.get(label)):
                first = next(iter(kept))
                if first not in ids_of:
                    ids_of[first] = set(kept.values())
                if name not in ids_of[first]:
                    held_as = "with no id" if kept[first] is None else f"as {kept[first]}"
                    self._renamed.append(
                        f"example {name} is passed over, and its id is not kept, since the model "
                        f"holds it {held_as}"
                    )
        self._seen += len(batch)
        return is_new

    def check_ids(self, new: Batch) -> None:
        if not self._checks_ids:
            return
        unseen = [name for name in new.ids if name not in self._contents]
        for batch in (self._index.take(self._index.kept.find("ids", unseen)), new):
            for name, content in zip(batch.ids, batch.rows.hashes().tolist(), strict=True):
                is_other = name is not None and self._contents.setdefault(name, content) != content
                if is_other and batch is new:
                    self._shared.append(f"the id {name} now names two different examples")

    def warn(self) -> None:
        remedy = "use `correct`, or run `sync` on all the data"
        if not self._index.model.keeps_all():
            remedy = "`forget` them and learn them again, since `sync` needs kept examples"
        for found, advice in (
            (self._relabelled, f"To keep only the new labels, {remedy}."),
            (self._renamed, "To give examples new ids, run `sync` on all the data."),
            (
                self._shared,
                "`forget` and `correct` will take both. To change an example's label use "
                "`correct`, and to change its content `sync`.",
            ),
        ):
            if found:
                others = f" (and {len(found) - 1:,} more like it)" if found[1:] else ""
                warnings.warn(f"{found[0]}{others}. {advice}", InputWarning, stacklevel=4)


def correction(model: Model, ids: Any, labels: Any) -> Plan:
    """Every kept example with one of `ids` gets the label that goes with it."""
    model.statistics("be corrected")
    ids, labels = as_ids(ids), [labels] if is_one_id(ids) else labels
    classes, types = expected_by(model).classes, set[type]()
    if isinstance(labels, str) or (isinstance(labels, Sized) and len(labels) != len(ids)):
        raise ValueError(f"There are {len(ids):,} ids. Give a list with one label for each.")
    if ids:
        labels, types = from_python(model.task, labels, len(ids), classes)
    labels = list(map(Speller(model.task, classes).label, labels))
    names = {name for label in labels for name in model.task.classes_in(label)}
    if "" in names and "" not in classes:
        raise ValueError("A label is blank. To take an example out, use `forget`.")
    model, space, label_type = ready_for(model, names, types)
    index = ExampleIndex(model, space)

    wanted: dict[str, Any] = {}
    for name, label in zip(ids, index.space.labels(labels), strict=True):
        if wanted.setdefault(name, label) != label:
            raise ValueError(f"Nothing was corrected: the id {name} is given two labels. Pick one.")
    old = index.take(index.kept.find("ids", ids))
    held = set(old.ids)
    if missing := [name for name in wanted if name not in held]:
        remedy = "`examples` lists those that it has."
        if not model.keeps_all():
            remedy = "It does not keep all its examples: `forget` such a one, and learn it again."
        raise ValueError(
            f"Nothing was corrected: the model has no example with the id {first_of(missing)}. "
            + remedy
        )
    new = old.with_labels(map(wanted.__getitem__, old.ids))
    model.task.require_alike(model.task.groups(new.labels), model.task.groups(old.labels))
    moves = old.labels != new.labels
    old, new = old[moves], new[moves]
    change = Change(
        moved=len(new),
        already_known=int((~moves).sum()),
        edits=list(edits(old, new)),
        **outcome(model, old.labels, new.labels),
    )
    return Plan(model, old, new, old[:0], new, change, label_type)


def require_all_kept(model: Model, purpose: str) -> None:
    model.statistics(purpose)
    if not (model.keeps_all() and model.settings.keep_examples):
        raise ValueError(
            f"{purpose} needs a model that keeps all its examples, and this one keeps "
            f"{len(model.index()):,} of {model.rows():,}. Learn the data into a new model once, "
            "and name this one as its `like`."
        )
