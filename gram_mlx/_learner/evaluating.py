"""Measure a model: on a stream of labelled examples, or by leaving out each of its own."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._data.embedding import encoder_resolver
from gram_mlx._data.embedding.embedder import Stream
from gram_mlx._data.readers.examples import Examples, listing, own_id
from gram_mlx._data.readers.listed import Listed
from gram_mlx._data.tables.schema import Schema
from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.rows import Batch, objects
from gram_mlx._engine.model import Model
from gram_mlx._evaluation import leave_one_out, tuning
from gram_mlx._evaluation.audit import Audit, audit_batch
from gram_mlx._evaluation.evaluation import Context, Evaluation, column_names
from gram_mlx._evaluation.frames import FrameStyle
from gram_mlx._evaluation.metrics import METRICS, Outputs, label_text
from gram_mlx._evaluation.report import Preview
from gram_mlx._learner.example_index import ExampleIndex, items_of
from gram_mlx._learner.label_space import LabelSpace
from gram_mlx._learner.live_model import refresh_error_bars
from gram_mlx._learner.matching import as_held
from gram_mlx._learner.predicting import ROWS_AT_ONCE
from gram_mlx._learner.reading import Reader, expected_by
from gram_mlx._system.errors import InputWarning
from gram_mlx._system.settings import number
from gram_mlx._system.tuning import TUNED
from gram_mlx._system.wording import count
from gram_mlx.encoders._kinds import SOUNDS, kind_of, kind_of_file

#: A table with more columns than this holds a vector, whose cells would tell a reader nothing.
_MOST_CELLS = 50


def check_audit(model: Model, tune: bool, accuracy: float | None) -> None:
    """Refuse what cannot be done, before anything is encoded."""
    leave_one_out.require_possible(model)
    if accuracy is not None:
        if not model.task.is_exclusive:
            raise ValueError(f"This model predicts {model.task.name}, and has no `unsure` to tune.")
        number("The accuracy to tune for", accuracy, 0, 1)
    if tune:
        model.require_all_kept("Tuning")


def require_comparable(model: Model, old: Model, name: str) -> None:
    if model.task is not old.task:
        raise ValueError(f"{name} predicts {old.task.name}, not {model.task.name}. Name another.")
    own, other = (expected_by(each, False).schema for each in (model, old))
    if own.is_rows and (other.is_rows or other.feature_names):
        is_alike = other.roles.keys() <= own.roles.keys()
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
    reader: Reader,
    stream: Stream,
    models: Sequence[Model],
    paths: Sequence[str | None],
    frame_style: FrameStyle,
) -> Evaluation:
    """`models` is the one to evaluate, and perhaps an older one. `paths` are their files."""
    model, items = models[0], []
    tests = [_Test(each, model) for each in models]
    for examples in stream:
        items += shown_items(examples, model)
        for each, test in zip(models, tests, strict=True):
            is_refitted = stream.kind == "rows" and each.settings.encoder != stream.tag
            test.take(_encoded_for(each, reader, examples) if is_refitted else examples)
    found, *before = (test.result() for test in tests)
    found = replace(found, skipped=stream.skipped, before=before[0] if before else None)

    notes = tests[0].leak_note("The model")
    if before:
        notes += tests[1].leak_note("The older model")
    if found.learned or (before and before[0].learned):
        warnings.warn(" ".join(notes), InputWarning, stacklevel=3)
    notes += _coverage_notes(found, model) + _skipped_notes(stream)
    previews = {at: preview(items[at]) for at in found._listed()}
    context = Context(paths[0], paths[-1] if before else None, previews, frame_style=frame_style)
    return replace(found, notes=tuple(notes), _context=context)


def score(model: Model, stream: Stream) -> float:
    """The figure that the `score` of the model's estimator gives."""
    test = _Test(model, model)
    for examples in stream:
        test.take(examples)
    name = {"classes": "accuracy", "tags": "micro_f1", "numbers": "r2"}[model.task.name]
    figure = test.result().metrics[name]
    return np.nan if figure is None else float(figure)


def _coverage_notes(found: Evaluation, model: Model) -> list[str]:
    """The classes or tags that only the examples have, and those that only the model has."""
    if not model.task.has_classes:
        return []
    tested = {label for label, figures in found.per_label.items() if figures["examples"]}
    notes = []
    if unknown := sorted(tested - model.counts().keys(), key=str):
        notes.append(f"The model lacks {listing(unknown)}, and so gets none of those right.")
    if untested := [label for label in model.counts() if label not in tested]:
        notes.append(f"No example tests {listing(untested)}.")
    return notes


def _skipped_notes(stream: Stream) -> list[str]:
    skipped = stream.inputs.skipped
    return [
        f"The figures leave out {times:,} of the input's rows or files ({reason}), "
        f"such as {skipped.first[reason]}."
        for reason, times in skipped.counts.items()
    ]


def _encoded_for(model: Model, reader: Reader, rows: Examples) -> Examples:
    """Each model of whole rows weighs the columns in its own way, and so has its own vectors."""
    own = list(reader.open(Listed(rows.items), expected_by(model, False), "ignored", "test"))
    keys = [key for part in own for key in part.contents()]
    return replace(rows, keys=keys, vectors=np.concatenate([part.vectors for part in own]))


class _Test:
    """Gathers what one model says of the examples, in the labels of the model that is evaluated."""

    def __init__(self, model: Model, evaluated: Model) -> None:
        tuning.refresh(model, exact=False)
        refresh_error_bars(model, exact=False)
        self._metrics, self._predictor = METRICS[model.task.name], model.predictor()
        self._columns, self._space = column_names(evaluated), LabelSpace(evaluated)
        if model.task.has_classes:  # An older model may spell a class otherwise, as "0" for 0.
            self._columns = objects(map(self._space.convert, model.counts()))
        can_tell = model.settings.track_rows and not model.readout_only
        self._index = ExampleIndex(model) if can_tell else None
        self._ids: list[str] = []
        self._labels: list[np.ndarray] = []
        self._values: list[np.ndarray] = []
        self._unsure: list[np.ndarray] = []
        self._widths: list[np.ndarray] = []
        self._learned = 0

    def take(self, examples: Examples) -> None:
        self._ids += examples.ids
        self._labels.append(self._space.labels(examples.labels))
        rows = self._predictor.readout.feature_map.quantise(examples.vectors)
        for part in slices(len(rows), ROWS_AT_ONCE):
            scores = self._predictor.scores(rows[part])
            self._values.append(self._metrics.condense(scores))
            if self._predictor.task.is_exclusive:
                self._unsure.append(self._predictor.unsure(scores))
            elif self._predictor.error_bars:
                widths, unsure = self._predictor.half_widths(rows[part])
                self._widths.append(widths)
                self._unsure.append(unsure)
        if self._index:
            self._learned += int(self._index.holds(self._index.batch(examples)).sum())

    def result(self) -> Evaluation:
        unsure, widths = (np.concatenate(x) if x else None for x in (self._unsure, self._widths))
        values, threshold = np.concatenate(self._values), self._predictor.threshold
        outputs = Outputs(self._columns, values, threshold, unsure, widths)
        measures, ids = self._metrics.measure(np.concatenate(self._labels), outputs), self._ids
        return Evaluation._of(
            self._metrics, measures, self._columns, ids=ids, unsure=unsure, learned=self._learned
        )

    def leak_note(self, name: str) -> list[str]:
        """Examples that a model has learned are too easy for it."""
        if self._index is None:
            return [
                f"{name} has no record of its examples, so it cannot tell whether it has learned "
                "these. If it has, the figures flatter it."
            ]
        if not self._learned:
            return []
        return [
            f"{name} has learned {self._learned:,} of these {len(self._ids):,} examples, so its "
            "figures flatter it. Test on new examples, or run an audit, which needs none."
        ]


def audit(
    model: Model,
    stream: Stream | None,
    tune: bool,
    accuracy: float | None,
    path: str | None,
    frame_style: FrameStyle,
) -> Audit:
    """Audit the examples of `stream`, or else those that the model keeps, after any tuning."""
    batch, notes = _learned_examples(model, stream) if stream else (leave_one_out.kept(model), [])
    if tune or accuracy is not None:
        _tune(model, batch, tune, accuracy)
        notes.append("These same examples tuned the model, so the figures are a little hopeful.")
    if accuracy is not None:
        notes.append(
            f"For answers that are at least {accuracy:.1%} right, it is unsure "
            f"below a score of {model.unsure_below:.3g}."
        )
    found = audit_batch(model, batch, with_unsure=accuracy is not None)
    listed = found._listed()
    items = {at: batch.inputs[at] if stream else kept_item(model, batch, at) for at in listed}
    context = Context(
        path,
        examples={at: preview(item) for at, item in items.items()},
        examples_note="" if stream else _note_on_kept(model, batch, items),
        frame_style=frame_style,
    )
    skipped = stream.skipped if stream else 0
    return replace(found, skipped=skipped, notes=(*found.notes, *notes), _context=context)


def shown_items(examples: Examples, model: Model) -> list[Any]:
    names = model.feature_names or ()
    return items_of(examples, names if len(names) <= _MOST_CELLS else None)


def kept_item(model: Model, kept: Batch, at: int) -> Any:
    """Its kept input. A file is also found by its source, and only while it is what was learned."""
    item, name = kept.inputs[at], kept.sources[at]
    if isinstance(item, dict):
        return Schema.of(model.columns).with_paths(item)
    if item is None and name and kind_of_file(name):
        item = Path(name)
    if not isinstance(item, Path):
        return item
    kind = kind_of_file(item)
    return (
        item if kind and os.path.isfile(item) and kind.content_hash(item) == kept.keys[at] else None
    )


def preview(item: Any) -> Preview:
    """An item as the report takes it. Thumbnails are made only if a report is written."""
    if isinstance(item, Mapping) and not SOUNDS.recognises(item):
        return {name: _preview_cell(cell) for name, cell in item.items()}
    return item if item is None or isinstance(item, str) else partial(_media, item)


def _preview_cell(cell: Any) -> Preview:
    if isinstance(cell, list):
        return f"a vector of {len(cell):,} numbers"
    return label_text(cell) if isinstance(cell, int | float) else preview(cell)


def _media(item: Any) -> tuple[bytes, str] | None:
    kind = kind_of(item)
    return kind.show(item) if kind else None


def _learned_examples(model: Model, stream: Stream) -> tuple[Batch, list[str]]:
    """Those that the model holds, with their items as `inputs`, and notes on the rest."""
    index, batches = ExampleIndex(model), []
    unknown: list[str] = []
    for examples in stream:
        items = objects(shown_items(examples, model))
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
    once, notes = as_held(index, batch), _skipped_notes(stream)
    covered = f"The audit covers {len(once):,} of the model's {count(model.rows(), 'example')}."
    if unknown:
        notes.append(
            f"{covered} The input has {len(unknown):,} that the model lacks or holds under "
            f"another label, such as {unknown[0]}. Sync it first to audit them all."
        )
        warnings.warn(notes[-1], InputWarning, stacklevel=4)
    elif len(once) < model.rows():
        notes.append(f"{covered} The others shape the predictions, but are not in the input.")
    return once, notes


def _tune(model: Model, batch: Batch, tune: bool, accuracy: float | None) -> None:
    before = model.settings
    try:
        model.configure(tune=tune or before.tuning.is_on)
        tuning.refresh(model, exact=True)
        if accuracy is not None:
            model.configure(threshold=tuning.unsure_threshold(model, batch, accuracy, learned=True))
    except BaseException:
        model.configure(**before.named(*TUNED, "tuning"))
        raise


def _note_on_kept(model: Model, kept: Batch, items: Mapping[int, Any]) -> str:
    """What the reader of an audit with no input should know of the examples that it lists."""
    absent = [at for at, item in items.items() if item is None]
    absent = [at for at in absent if kept.keys[at] is not None or model.feature_names]
    names = [kept.sources[at] or "" for at in items]
    notes = []
    if absent and any(map(kind_of_file, names)):
        notes.append(
            f"{len(absent):,} of these cannot be shown: their files have changed, or are not at "
            "these paths from here. Give the audit its input, or run it where they were learned."
        )
    elif absent:
        notes.append(
            f"The model does not keep the inputs of {len(absent):,} of these. To see them, give "
            "the audit its input, or learn with keep_inputs."
        )
    if any(own_id(name) is None for name in names):
        notes.append(
            "A row number is that of the file as it was learned. If the file has been sorted or "
            "edited since, give it to the audit for today's numbers."
        )
    return " ".join(notes)
