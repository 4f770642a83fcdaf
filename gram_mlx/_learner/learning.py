"""Work out what `learn`, `correct` and `sync` change, given examples and their labels."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np

from gram_mlx._data.embedding.embedder import Stream
from gram_mlx._data.readers.checks import lookalikes
from gram_mlx._data.readers.examples import Examples, Unread, own_id, warn
from gram_mlx._data.readers.labels import Speller, from_python
from gram_mlx._data.readers.listed import Listed
from gram_mlx._engine.features.rows import Batch
from gram_mlx._engine.model import Model
from gram_mlx._engine.sums.ids import with_ids
from gram_mlx._engine.sums.row_buffer import RowBuffer
from gram_mlx._learner import matching
from gram_mlx._learner.changes import Plan, edits, large_loss, outcome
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
    stream = reader.open(given, expected, "required", "train", known)
    return training_data_for(stream, wanted, model)


def training_data_for(stream: Stream, wanted: NewModel, model: Model | None) -> TrainingData:
    is_new = model is None
    model, examples = (model, stream) if model else wanted.made_for(stream)
    model, space, label_type = ready_for(model, stream.inputs.classes, stream.inputs.label_types)
    return TrainingData(ExampleIndex(model, space), stream, examples, label_type, is_new)


def plan_learning(data: TrainingData, draft: Model | None = None) -> Plan:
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
        ids[is_paired] = np.where(changes, new.ids, old.ids)
        ids[~is_paired] = add.ids[len(remove) :]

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


def plan_correction(model: Model, ids: Any, labels: Any) -> Plan:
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
    warn(*lookalikes(Counter(map(str, change.new_classes)), set(map(str, classes))))
    return Plan(model, old, new, change, label_type)


def plan_sync(data: TrainingData, new_model: NewModel) -> Plan:
    index, stream, examples = data.index, data.stream, data.examples
    model, fresh = index.model, None
    # A fresh model would take its scaler from these examples, and another scaler moves every row.
    if model.feature_map.scaler and not data.is_new:
        fresh, examples = new_model.refitted(model, stream, examples)
    # Examples are compared without their vectors, which are fetched only for those that change.
    held = Batch.join([part.without_vectors() for part in index.kept.batches or [model.kept()]])
    wanted, vectors = _read(ExampleIndex(fresh, index.space) if fresh else index, examples)
    # Whole rows are known by their cells, and bare vectors by how the old scaler rounds them.
    as_before = _read(index, examples)[0] if fresh and stream.kind != "rows" else wanted

    pairing = matching.Pairing(held, replace(wanted, rows=as_before.rows))
    pairing.pair_by_id()
    pairing.pair(lambda each: each.label)
    pairing.pair(lambda _: None)
    (old, new), stays = pairing.pairs(), pairing.is_paired()
    absent = pairing.unpaired_held()
    is_unread = _are_unread(absent, stream, is_refitted=fresh is not None)
    gone, unread = absent[~is_unread], absent[is_unread]
    for name in matching.INHERITED:
        getattr(wanted, name)[stays] = getattr(new, name)
    wanted = with_ids(wanted, RowBuffer().plus(unread))

    new, come = wanted[stays], wanted[~stays]
    moves = old.labels != new.labels
    remove, add = Batch.join([gone, old[moves]]), Batch.join([new[moves], come])
    change = Change(
        added=len(come),
        removed=len(gone),
        moved=int(moves.sum()),
        already_known=int((~moves).sum()),
        skipped=stream.skipped,
        edits=[*edits(None, come), *edits(gone, None), *edits(old[moves], new[moves])],
        rescaled=fresh is not None,
        **outcome(model, remove.labels, add.labels),
    )
    if fresh:
        add = vectors.with_vectors(wanted)
        return Plan(fresh, add[:0], add, change, data.label_type, gone, wanted)
    # The examples take the order of the inputs, which is what `keep_last` goes by.
    after = Batch.join([unread, wanted])
    is_same = len(after) == len(held) and not matching.differ(held, after).any()
    kept = None if is_same else vectors.with_vectors(after)
    remove, add = vectors.with_vectors(remove), vectors.with_vectors(add)
    return Plan(model, remove, add, change, data.label_type, gone, wanted, kept)


def refuse_large_loss(change: Change) -> bool:
    """What `confirm` is, unless the caller gives one."""
    if loss := large_loss(change):
        raise ValueError(
            f"Nothing was changed: this sync {loss}. If these inputs are all the data, pass "
            "`confirm=True`. To add them to what the model holds, use `learn`."
        )
    return True


def _read(index: ExampleIndex, examples: Iterable[Examples]) -> tuple[Batch, RowBuffer]:
    """The examples without their vectors, and a buffer that has those and the model's own."""
    parts, vectors = [], index.kept
    for batch in map(index.batch, examples):
        hashes = batch.rows.hashes()
        known = index.take(index.kept.find("hashes", hashes)).rows.hashes()
        vectors = vectors.plus(batch[~np.isin(hashes, known)])
        parts.append(batch.without_vectors())
    return matching.without_repeats(Batch.join(parts))[0], vectors


def _are_unread(absent: Batch, stream: Stream, is_refitted: bool) -> np.ndarray:
    """Which of the held examples that the inputs did not give could not be read, and so stay.

    Where that cannot be told, as when a disk is not mounted, removing any is an error.
    """
    unread, files = stream.inputs.skipped.unread, stream.inputs.sources
    is_unread = _are_among(absent, unread)
    unknown = [each.source for each in unread if each.own_id is None or _is_lost(each.source)]
    if is_refitted and is_unread.any():
        problem = f"{first_of(absent.ids[is_unread].tolist())} cannot be read for the new columns"
    elif is_unread.all():
        return is_unread
    elif unknown:
        problem = f"it would remove examples, and {first_of(unknown)} cannot be read"
    elif empty := [file.path for file in files if not file.used]:
        problem = f"it would remove examples, and {first_of(empty)} gave none"
    else:
        return is_unread
    raise ValueError(f"sync changed nothing: {problem}. Mount, repair or delete that.")


def _are_among(held: Batch, unread: list[Unread]) -> np.ndarray:
    """By id or by path. A path may have been learned from another working folder."""
    ids = {each.own_id for each in unread}
    paths = (PurePath(os.path.abspath(x)).parts for each in unread for x in each[:2] if x)
    endings = {parts[start:] for parts in paths for start in range(len(parts))}
    # A row's number says nothing of which example it was.
    names = zip(held.ids, (path and own_id(path) for path in held.sources), strict=True)
    return np.array(
        [name in ids or bool(path and PurePath(path).parts in endings) for name, path in names],
        bool,
    )


def _is_lost(path: str) -> bool:
    """A broken link, which may have led to a whole folder of examples."""
    return os.path.islink(path) and not os.path.exists(path)
