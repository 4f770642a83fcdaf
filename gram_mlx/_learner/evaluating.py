"""Measure a model: on a stream of labelled examples, or by leaving out each of its own."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gram_mlx._data.embedding import encoder_resolver
from gram_mlx._data.embedding.embedder import Stream
from gram_mlx._data.embedding.rows import is_of_rows
from gram_mlx._data.readers.columns import Layout
from gram_mlx._data.readers.examples import Examples, listing
from gram_mlx._data.readers.listed import Listed
from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.rows import Batch, objects
from gram_mlx._engine.model import Model
from gram_mlx._evaluation import leave_one_out, tuning
from gram_mlx._evaluation.active_learning import with_picks
from gram_mlx._evaluation.audit import Audit, audit_batch, is_held
from gram_mlx._evaluation.evaluation import Context, Evaluation, column_names
from gram_mlx._evaluation.metrics import METRICS, Outputs, label_text
from gram_mlx._evaluation.report import Shown
from gram_mlx._learner.example_index import ExampleIndex
from gram_mlx._learner.label_space import LabelSpace
from gram_mlx._learner.predicting import ROWS_AT_ONCE
from gram_mlx._learner.reading import Reader, expected_by
from gram_mlx._system.errors import InputWarning
from gram_mlx._system.settings import number
from gram_mlx.encoders._kinds import SOUNDS, kind_of, kind_of_file

#: A table with more columns than this holds a vector, whose cells would tell a reader nothing.
_MOST_CELLS = 50
_ROW_ID = re.compile(r".+\.\w+:\d+")


class TuningRequest(NamedTuple):
    """What `Learner.audit` is asked to tune."""

    everything: bool
    alpha: bool
    unsure_accuracy: float | None
    threshold: bool


def check_audit(model: Model, request: TuningRequest) -> None:
    """Refuse what cannot be done, before anything is encoded."""
    leave_one_out.require_possible(model)
    task = model.task
    if request.unsure_accuracy is not None:
        if not task.is_exclusive:
            raise ValueError(f"This model predicts {task.name}, and has no `unsure` to tune.")
        number("The accuracy to tune for", request.unsure_accuracy, 0, 1)
    if request.threshold and (task.is_exclusive or not task.has_classes):
        raise ValueError(
            f"This model predicts {task.name}, and only tags have that threshold. "
            "For classes, use `tune_unsure`."
        )
    if request.everything:
        leave_one_out.require_kept(model, "Tuning")


def require_comparable(model: Model, old: Model, name: str) -> None:
    if model.task is not old.task:
        raise ValueError(f"{name} predicts {old.task.name}, not {model.task.name}. Name another.")
    if is_of_rows(model.columns) and is_of_rows(old.columns):
        is_alike = Layout.of(old.columns).roles.keys() <= Layout.of(model.columns).roles.keys()
    else:
        if (ours := model.settings.encoder) and (theirs := old.settings.encoder):
            encoder_resolver.require_same(ours, theirs, f"{name} uses")
        names = {model.feature_names, old.feature_names} - {None}
        is_alike = model.feature_map.width == old.feature_map.width and len(names) < 2
    if not is_alike:
        raise ValueError(f"{name} takes other columns than the model. Evaluate each by itself.")
    targets = {model.target_names, old.target_names} - {None}
    if not model.task.has_classes and (
        model.counts().keys() != old.counts().keys() or len(targets) > 1
    ):
        raise ValueError(f"{name} predicts other targets than the model. Evaluate each by itself.")


def evaluate(
    reader: Reader, stream: Stream, models: Sequence[Model], paths: Sequence[str | None]
) -> Evaluation:
    """`models` is the one to evaluate, and perhaps an older one. `paths` are their files."""
    model, space = models[0], LabelSpace(models[0])
    tests = [_Test(each, space) for each in models]
    ids: list[str] = []
    items, labels = [], []
    for examples in stream:
        ids += examples.ids
        items += items_of(examples, model)
        labels.append(space.labels(examples.labels))
        for each, test in zip(models, tests, strict=True):
            is_refitted = is_of_rows(each.columns) and each.settings.encoder != stream.tag
            test.take(_encoded_for(each, reader, examples) if is_refitted else examples)
    found, *before = (test.result(np.concatenate(labels), ids) for test in tests)
    found = replace(found, skipped=stream.skipped, before=before[0] if before else None)

    unknown = found.per_label.keys() - model.counts().keys() if model.task.has_classes else set()
    notes = []
    if unknown:
        notes.append(f"The model lacks {listing(sorted(unknown, key=str))}, which count as wrong.")
    for message in notes + found._caveats():
        warnings.warn(message, InputWarning, stacklevel=3)
    context = Context(
        paths[0],
        paths[-1] if before else None,
        notes=tuple(notes),
        unknown=frozenset(unknown),
        examples={at: shown(items[at]) for at in found._listed()},
    )
    return replace(found, _context=context)


def _encoded_for(model: Model, reader: Reader, rows: Examples) -> Examples:
    """Each model of whole rows weighs the columns in its own way, and so has its own vectors."""
    own = list(reader.open(Listed(rows.items), expected_by(model, False), "ignored", "test"))
    keys = [key for part in own for key in part.contents()]
    return replace(rows, keys=keys, vectors=np.concatenate([part.vectors for part in own]))


class _Test:
    """Gathers what one model says of the examples. Labels are in the `space` of the newer one."""

    def __init__(self, model: Model, space: LabelSpace) -> None:
        self._metrics, self._predictor = METRICS[model.task.name], model.predictor()
        self._columns = column_names(model)
        if model.task.has_classes:  # An older model may spell a class otherwise, as "0" for 0.
            self._columns = objects(map(space.convert, self._columns))
        can_tell = model.settings.track_rows and not model.readout_only
        self._index = ExampleIndex(model) if can_tell else None
        self._values: list[np.ndarray] = []
        self._learned = 0

    def take(self, examples: Examples) -> None:
        rows = self._predictor.readout.feature_map.quantise(examples.vectors)
        for part in slices(len(rows), ROWS_AT_ONCE):
            self._values.append(self._metrics.condense(self._predictor.scores(rows[part])))
        if self._index:
            self._learned += int(self._index.holds(self._index.batch(examples)).sum())

    def result(self, labels: np.ndarray, ids: list[str]) -> Evaluation:
        outputs = Outputs(self._columns, np.concatenate(self._values), self._predictor.threshold)
        measures = self._metrics.measure(labels, outputs)
        return Evaluation._of(self._metrics, measures, ids=ids, learned=self._learned)


def audit(model: Model, stream: Stream | None, request: TuningRequest, path: str | None) -> Audit:
    """Audit the examples of `stream`, or else those that the model keeps, after any tuning."""
    if stream is None:
        batch, notes, skipped = leave_one_out.kept(model), list[str](), 0
    else:
        batch, notes, skipped = _learned_examples(model, stream)
    if request != TuningRequest(False, False, None, False):
        _tune(model, batch, request)
        notes.append("These same examples tuned the model, so the figures are a little hopeful.")
    found = audit_batch(model, batch)
    listed = found._listed()
    items = {at: batch.inputs[at] if stream else kept_item(model, batch, at) for at in listed}
    context = Context(
        path,
        notes=tuple(notes),
        examples={at: shown(item) for at, item in items.items()},
        examples_note=None if stream else _note_on_kept(model, batch, items),
    )
    return replace(found, skipped=skipped, _context=context)


def items_of(examples: Examples, model: Model) -> list[Any]:
    """Each one's text, picture, sound or dict of cells. A vector has none."""
    if isinstance(examples.items, list):
        return examples.items
    if not model.feature_names or len(model.feature_names) > _MOST_CELLS:
        return [None] * len(examples)
    return [dict(zip(model.feature_names, row, strict=True)) for row in examples.items.tolist()]


def kept_item(model: Model, kept: Batch, at: int) -> Any:
    """Its kept input. A file is also found by its id, and only while it is what was learned."""
    item, name = kept.inputs[at], kept.ids[at]
    if isinstance(item, dict):  # Its cells were saved as JSON, which has no paths.
        roles = Layout.of(model.columns).roles
        paths = (name for name in item if item[name] and roles.get(name) in ("picture", "sound"))
        return item | {name: Path(item[name]) for name in paths}
    if item is None and name and kind_of_file(name):
        item = Path(name)
    if not isinstance(item, Path):
        return item
    kind = kind_of_file(item)
    return (
        item if kind and os.path.isfile(item) and kind.content_hash(item) == kept.keys[at] else None
    )


def shown(item: Any) -> Shown:
    """An item as the report takes it. Thumbnails are made only if a report is written."""
    if isinstance(item, Mapping) and not SOUNDS.recognises(item):
        return {name: _shown_cell(cell) for name, cell in item.items()}
    return item if item is None or isinstance(item, str) else partial(_media, item)


def _shown_cell(cell: Any) -> Shown:
    if isinstance(cell, list):
        return f"a vector of {len(cell):,} numbers"
    return label_text(cell) if isinstance(cell, int | float) else shown(cell)


def _media(item: Any) -> tuple[bytes, str] | None:
    kind = kind_of(item)
    return kind.show(item) if kind else None


def _learned_examples(model: Model, stream: Stream) -> tuple[Batch, list[str], int]:
    """Those that the model holds, with their items as `inputs`; notes; and how many were not."""
    index, batches = ExampleIndex(model), []
    unknown: list[str] = []
    for examples in stream:
        items = objects(items_of(examples, model))
        batch = replace(index.batch(examples), ids=objects(examples.ids), inputs=items)
        is_known = index.holds(batch)
        unknown += batch.ids[~is_known].tolist()
        batches.append(batch[is_known])
    batch = Batch.join(batches)
    if not len(batch):
        raise ValueError(
            "The model has learned none of these examples under these labels. "
            "Use `evaluate` for new examples, or `sync` to make the model learn these."
        )
    # A repeat of an example that the model holds once is passed over, as in `learn`.
    once, notes = with_picks(model, batch[is_held(model, batch)]), []
    if unknown:
        notes.append(
            f"The audit leaves out {len(unknown):,} of the examples, such as {unknown[0]}, which "
            "the model lacks or holds under another label. Run `sync` first to audit them all."
        )
        warnings.warn(notes[0], InputWarning, stacklevel=4)
    if lacking := model.rows() - len(once):
        notes.append(
            f"The input lacks {lacking:,} of the model's {model.rows():,} examples. They shape "
            "the predictions, but are not audited."
        )
    return once, notes, stream.skipped + len(unknown) + len(batch) - len(once)


def _tune(model: Model, batch: Batch, request: TuningRequest) -> None:
    before = model.options, model.threshold, model.tuning
    try:
        if request.everything:
            tuning.turn_on(model)
        tuning.tune_on_request(model, batch, *request[1:])
    except BaseException:
        model.options, model.threshold, model.tuning = before
        raise


def _note_on_kept(model: Model, kept: Batch, items: Mapping[int, Any]) -> str | None:
    """What the reader of an audit with no input should know of the examples that it lists."""
    absent = [at for at, item in items.items() if item is None]
    absent = [at for at in absent if kept.keys[at] is not None or model.feature_names]
    names = [kept.ids[at] or "" for at in items]
    notes = []
    if absent and any(map(kind_of_file, names)):
        notes.append(
            f"{len(absent):,} of these cannot be shown: their files have changed, or are not at "
            "these paths from here. Give the audit its input, or run it where they were learned."
        )
    elif absent:
        notes.append(
            f"The model does not keep the inputs of {len(absent):,} of these. To see them, give "
            "the audit its input, or learn with `keep_inputs`."
        )
    if any(map(_ROW_ID.fullmatch, names)):
        notes.append(
            "A row number is that of the file as it was learned. If the file has been sorted or "
            "edited since, give it to the audit for today's numbers."
        )
    return " ".join(notes) or None
