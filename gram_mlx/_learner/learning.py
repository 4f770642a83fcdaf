"""Give a model examples: add those that it lacks, or correct the labels of those that it has."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gram_mlx._data.embedding.embedder import Stream
from gram_mlx._data.readers.examples import Examples
from gram_mlx._data.readers.labels import Speller, from_python
from gram_mlx._data.readers.listed import Listed
from gram_mlx._engine.features.rows import Batch
from gram_mlx._engine.model import Model
from gram_mlx._engine.sums.ids import with_ids
from gram_mlx._learner import matching
from gram_mlx._learner.changes import Plan, edits, outcome
from gram_mlx._learner.example_index import Copies, ExampleIndex, are_new
from gram_mlx._learner.forgetting import advice_on_id, as_ids, is_one_id
from gram_mlx._learner.label_space import ready_for
from gram_mlx._learner.new_model import NewModel
from gram_mlx._learner.reading import Reader, expected_by
from gram_mlx._learner.results import Change
from gram_mlx._system.wording import first_of


@dataclass(frozen=True)
class TrainingData:
    """Examples to learn, and the model that is to take them, which may be new or a copy."""

    index: ExampleIndex
    stream: Stream
    examples: Iterable[Examples]
    label_type: type | None
    is_new: bool

    def with_picks(self, picks: Mapping[bytes, str]) -> "TrainingData":
        """`picks` says how `suggest` picked examples, by their content."""

        def marked(part: Examples) -> Examples:
            given = zip(part.picks or [None] * len(part), part.contents(), strict=True)
            return replace(part, picks=[pick or picks.get(content) for pick, content in given])

        return replace(self, examples=map(marked, self.examples)) if picks else self


def read_training_data(
    reader: Reader, wanted: NewModel, model: Model | None, given: Listed, may_refit: bool = False
) -> TrainingData:
    expected, known = expected_by(model), None
    if model:
        model.statistics("learn")
        if may_refit:
            expected = wanted.expected_by_sync(expected)
        else:
            wanted.check_scaler(model)
        # Fitting the scaler again takes every example's vector.
        known = None if may_refit and model.feature_map.scaler else ExampleIndex(model).known
    return training_data_for(
        reader.open(given, expected, "required", "train", known), wanted, model
    )


def training_data_for(stream: Stream, wanted: NewModel, model: Model | None) -> TrainingData:
    is_new = model is None
    model, examples = (model, stream) if model else wanted.made_for(stream)
    model, space, label_type = ready_for(model, stream.inputs.classes, stream.inputs.label_types)
    return TrainingData(ExampleIndex(model, space), stream, examples, label_type, is_new)


def plan(data: TrainingData, draft: Model | None = None) -> Plan:
    """Add the examples that the model lacks, and move those that it holds under another label.

    For a model that keeps no examples, `draft` is a copy that a failure can throw away. It learns
    the new ones at once, batch by batch in flat memory, and the plan is for the rest.
    """
    index, model = data.index, data.index.model
    target, before, rows_before = draft or model, model.class_counts(), model.rows()
    keeps = model.settings.keep_examples
    if rows_before and not (keeps or model.settings.track_rows):
        warnings.warn("this model has track_rows=False, so repeats go unnoticed", stacklevel=3)
    known: Copies = Counter()
    waiting = []
    for batch in map(index.batch, data.examples):
        if not keeps:
            batch = batch[are_new(batch, index.unkept_copies(batch), known)]
        if draft:
            is_held = index.has(batch)
            draft.add(batch[~is_held])
            batch = batch[is_held]
        waiting.append(batch)
    given = Batch.join(waiting)
    del waiting
    given, places = matching.without_repeats(given) if keeps else (given, np.arange(len(given)))

    pairing = matching.match(index, given, known)
    is_paired, (old, new) = pairing.is_paired(), pairing.pairs()
    come = given[~is_paired] if is_paired.any() else given
    moves = old.labels != new.labels
    changes = matching.are_moved_or_renamed(old, new)
    remove, add = old[changes], Batch.join([new[changes], come] if changes.any() else [come])
    ids = np.empty(len(given), object)
    if keeps:
        add = with_ids(add, index.kept.minus(remove)[0])
        new.ids[changes] = add.ids[: len(remove)]
        ids[is_paired], ids[~is_paired] = (
            np.where(changes, new.ids, old.ids),
            add.ids[len(remove) :],
        )

    after = outcome(target, remove.labels, add.labels)
    drafted = [name for name in target.class_counts() if name not in before]
    after["new_classes"] = sorted({*after["new_classes"], *drafted})
    change = Change(
        added=after["examples"] - rows_before,
        moved=int(moves.sum()),
        already_known=known.total() + len(places) - len(come) - int(moves.sum()),
        skipped=data.stream.skipped,
        edits=list(edits(old[moves], new[moves])),
        ids=ids[places].tolist() if keeps else [],
        **after,
    )
    label_type = data.label_type if change.added or change.moved else model.label_type
    return Plan(target, remove, add, change, label_type)


def correction(model: Model, ids: Any, labels: Any) -> Plan:
    """The example with each of `ids` gets the label that goes with it."""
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
    old = index.with_ids(ids)
    held = set(old.ids)
    if missing := [name for name in wanted if name not in held]:
        raise ValueError(
            f"Nothing was corrected: the model has no example with the id {first_of(missing)}. "
            + advice_on_id(index, missing[0])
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
    return Plan(model, old, new, change, label_type)
