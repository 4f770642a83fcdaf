"""A model's predictions beside the labels, with the figures and the sentences that follow."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rows import objects
from gram_mlx._engine.model import Model
from gram_mlx._evaluation.frames import FrameStyle
from gram_mlx._evaluation.metrics import (
    METRICS,
    UNDEFINED,
    Figures,
    Measures,
    Metrics,
    figure_text,
    heading,
)
from gram_mlx._evaluation.report import (
    MOST_EXAMPLES,
    MOST_PAIRS,
    Preview,
    Report,
    Reportable,
    Section,
    ShownExample,
    paragraphs,
)
from gram_mlx._system.atomic import StrPath
from gram_mlx._system.wording import count

AnyEvaluation = TypeVar("AnyEvaluation", bound="Evaluation")

#: R² may overflow, and JSON has no infinity.
_LARGEST_GAIN = 1e300


@dataclass(frozen=True)
class Context:
    """What a result needs to show itself, beyond the figures."""

    #: The names of the model and of the older one, if they came from files.
    model: str | None = None
    older_model: str | None = None
    #: The examples that the report lists, by position, and why any of them is not at hand.
    examples: Mapping[int, Preview] = field(default_factory=dict)
    examples_note: str = ""
    frame_style: FrameStyle = field(default_factory=FrameStyle)


class LabelChange(NamedTuple):
    """How a class, tag or target fares under the older model and under the newer."""

    label: Label
    before: Figures
    after: Figures
    #: In percentage points of the figure that the task compares, or None if that is undefined.
    gain: float | None
    #: How many of a class's examples each other class has taken.
    taken_by: dict[Label, int]
    #: For a target, how many examples got "worse" and how many "better".
    examples: dict[str, int]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(Reportable):
    """The result of `Learner.evaluate`. Printing it gives what the command prints.

    Attributes
    ----------
    task : {"classes", "tags", "numbers"}
    accuracy : float or None
        The share of examples that are right; for tags, with all their tags. None for numbers.
    metrics : dict
        The figures for all examples, by name. One that is undefined is None.
    per_label : dict
        The figures for each target, and each class or tag that is labelled or predicted.
    confusions : list of (label, predicted, count)
        For classes, the most frequent first.
    labels, predictions : ndarray
        For each example, a class, a tuple of tags, a number or a row of numbers.
    unsure : ndarray of bool or None
        For each example, whether the model would decline to answer.
    ids : list of str
    mistakes : ndarray
        The positions of the examples that are wrong, the worst first. An input of no class is not
        among them if the model is unsure of it.
    learned : int
        How many of the examples the model is known to have learned, which makes them too easy.
    skipped : int
        Files and rows of the input that could not be used.
    notes : tuple of str
        Whatever bears on the figures.
    before : Evaluation or None
        That of the model given as `against`.
    """

    task: str
    metrics: Figures
    per_label: dict[Label, Figures]
    confusions: list[tuple[Label, Label, int]] = field(default_factory=list)
    labels: np.ndarray
    predictions: np.ndarray
    unsure: np.ndarray | None = None
    ids: list[str]
    mistakes: np.ndarray
    learned: int = 0
    skipped: int = 0
    notes: tuple[str, ...] = ()
    before: "Evaluation | None" = None
    _measures: Measures
    #: The model's own classes, tags or targets.
    _columns: frozenset[Label]
    _context: Context = Context()

    #: What the headline puts before the name of its figure.
    _method: ClassVar[str] = ""

    @property
    def accuracy(self) -> float | None:
        return self.metrics.get("accuracy")

    @property
    def summary(self) -> str:
        """The main figure, and what it was measured on, in one line."""
        name, examples = self._kind.main, count(len(self.ids), "example")
        if self._counted() < len(self.ids):
            examples = f"{self._counted():,} of {examples}"
        text = f"{self._method}{self._named_figure(name)}"
        if self.task == "tags":  # Only this one counts a tag that is predicted wrongly.
            text += f" and {self._named_figure('micro_f1')}"
        text += f" on {examples}"
        covered = sum(figures.get("examples", 1) > 0 for figures in self._known().values())
        if covered < len(self._columns):
            text += f", covering {covered:,} of {count(len(self._columns), self._kind.noun)}"
        return f"{text[0].upper()}{text[1:]}."

    def save_report(self, path: StrPath) -> None:
        """Write one HTML page that needs no other file and no network.

        It holds the texts or thumbnails of the mistakes, so it is as private as the data. It
        replaces an earlier report, but no other file.
        """
        self._report().save(path)

    def to_frame(self, library: str | None = None) -> Any:
        """A data frame with a row for each example: its id, label and prediction.

        Parameters
        ----------
        library : {"pandas", "polars", "pyarrow"}, optional
            By default that of the frame that was given, or else the first that is installed.
        """
        return self._context.frame_style.frame(self._frame_columns(), library)

    def __str__(self) -> str:
        """A terminal shows the end, so the figures come last."""
        report = self._report()
        shown = report.sections[:2] if self.before else reversed(report.sections)
        ending = "\n".join([self._other_figures(), *report.details, report.headline])
        return paragraphs(*shown, "\n".join(report.notes), ending)

    @classmethod
    def _of(
        cls: type[AnyEvaluation], kind: Metrics, measures: Measures, columns: Any, **more: Any
    ) -> AnyEvaluation:
        return cls(
            task=kind.task,
            metrics=measures.overall,
            per_label=measures.per_label,
            confusions=measures.confusions,
            labels=measures.labels,
            predictions=measures.predictions,
            mistakes=measures.mistakes,
            _measures=measures,
            _columns=frozenset(columns.tolist()),
            **more,
        )

    @property
    def _kind(self) -> Metrics:
        return METRICS[self.task]

    def _counted(self) -> int:
        """How many examples the overall figures come from."""
        return len(self.ids)

    def _known(self) -> dict[Label, Figures]:
        return {label: each for label, each in self.per_label.items() if label in self._columns}

    def _listed(self) -> list[int]:
        """The positions of the examples that the report shows."""
        lists = self._measures.worst, self._worsened()
        return sorted({at for each in lists for at in each[:MOST_EXAMPLES].tolist()})

    # Against an older model

    def _worsening(self) -> np.ndarray:
        return self._kind.worsening(self._measures, (self.before or self)._measures)

    def _worsened(self) -> np.ndarray:
        """The positions of the examples on which the older model did better, the worst first."""
        growth = self._worsening().max(axis=1)
        return np.lexsort((-self._measures.severity, -growth))[: np.count_nonzero(growth > 0)]

    def _improved(self) -> int:
        return int(np.count_nonzero(self._worsening().min(axis=1) < 0))

    def _changes(self) -> list[LabelChange]:
        """The largest fall first."""
        assert self.before
        takers: dict[Label, Counter[Label]] = defaultdict(Counter)
        if self.task == "classes":
            at = self._worsened()
            for label, taker in zip(self.labels[at], self.predictions[at], strict=True):
                takers[label][taker] += 1
        changes, name, worsening = [], self._kind.compared, self._worsening()
        for column, (label, now) in enumerate(self.per_label.items()):
            was, gain, examples = self.before.per_label.get(label, {}), None, {}
            if None not in (now[name], was.get(name)):
                # Rounded, so that a fall from 80% to 70% is no more than 10 points.
                gain = round(100 * (now[name] - was[name]), 9)
            if self.task == "numbers":
                own = worsening[:, column]
                examples = {"worse": int((own > 0).sum()), "better": int((own < 0).sum())}
            taken_by = dict(takers[label].most_common())
            changes.append(LabelChange(label, was, now, gain, taken_by, examples))
        return sorted(changes, key=lambda change: change.gain or 0)

    # As data

    def _as_json(self) -> dict[str, Any]:
        """What the command writes with `--json`. Classes and tags are text here."""
        kind, per_label = self._kind, f"per_{self._kind.noun}"
        result = {
            **_finite(self.metrics),
            "examples": len(self.ids),
            "learned": self.learned,
            "skipped": self.skipped,
            "notes": list(self.notes),
            per_label: [
                {"label": str(label), **_finite(each)} for label, each in self.per_label.items()
            ],
            "confusions": [
                {"label": str(label), "predicted": str(other), "examples": times}
                for label, other, times in self.confusions
            ],
            "mistakes": [self._example_dict(at) for at in self.mistakes],
        }
        if self.before is None:
            return result
        older = self.before._as_json()
        return result | {
            per_label: [
                {"label": str(each.label), **_finite(each.after), **each.examples}
                | _finite({f"{kind.compared}_before": each.before.get(kind.compared)})
                | {"gain": each.gain and max(-_LARGEST_GAIN, min(each.gain, _LARGEST_GAIN))}
                | {"taken_by": {str(taker): rows for taker, rows in each.taken_by.items()}}
                for each in self._changes()
            ],
            f"{kind.main}_before": older[kind.main],
            "before": older,
            "broken": [self._example_dict(at) for at in sorted(self._worsened())],
            "fixed": self._improved(),
        }

    def _example_dict(self, at: int) -> dict[str, Any]:
        label, predicted = map(self._kind.as_json, (self.labels[at], self.predictions[at]))
        return {"id": self.ids[at], "label": label, "predicted": predicted}

    def _frame_columns(self) -> dict[str, Any]:
        sides = {"label": self.labels, "predicted": self.predictions}
        sides |= {"predicted_before": self.before.predictions} if self.before else {}
        columns: dict[str, Any] = {"id": self.ids}
        for side, values in sides.items():
            if self.task == "tags":
                columns[side] = list(map(list, values))
            elif values.ndim == 1:
                columns[side] = values.tolist()
            else:
                targets = zip(self.per_label, values.T, strict=True)
                columns |= {f"{side}_{name}": own for name, own in targets}
        columns |= {} if self.unsure is None else {"unsure": self.unsure}
        return columns | {"mistake": np.isin(np.arange(len(self.ids)), self.mistakes)}

    # As a report

    def _report(self) -> Report:
        title = f"{type(self).__name__} of {self._context.model or 'an unsaved model'}"
        sections = [self._mistakes_section(), *self._confusions_section(), self._labels_section()]
        if self.before:
            title += f" against {self._context.older_model or 'an older model'}"
            sections[:0] = self._changes_sections()
        return Report(
            title,
            self.summary,
            self._details(),
            self.notes,
            sections,
            figure_text(self.metrics, self._kind.main),
            self._figures_section(),
        )

    def _named_figure(self, name: str) -> str:
        if self.metrics[name] is None:
            return f"{heading(name)} undefined"
        return f"{heading(name)} {figure_text(self.metrics, name)}"

    def _other_figures(self) -> str:
        (estimated, interval), parts = self._kind.estimated, []
        for name, _ in self._kind.meanings:
            if name in self.metrics and name != self._kind.main and "answered" not in name:
                parts.append(self._named_figure(name))
            if name == estimated and self.metrics[interval]:
                parts.append(f"95% interval {figure_text(self.metrics, interval)}")
        return "; ".join(parts)

    def _details(self) -> list[str]:
        """What the model would do in use, and how it compares with the older one."""
        figures, main, lines = self.metrics, self._kind.main, []
        if figures[main] is None:
            lines.append(f"{heading(main)} is undefined {UNDEFINED[main]}.")
        if figures.get("answered_accuracy") is not None:
            lines.append(
                f"It answers {figures['answered']:.1%} of the examples, and "
                f"{figures['answered_accuracy']:.1%} of those rightly. It is unsure of the rest."
            )
        elif "answered" in figures:
            lines.append(f"It is unsure of {1 - figures['answered']:.1%} of the examples.")
        if figures.get("unknown"):
            lines.append(
                f"It catches {figures['unknown_caught']:,} of the "
                f"{count(figures['unknown'], 'input')} of no class, as unsure."
            )
            if figures["known_accuracy"] is not None:
                lines[-1] += f" On its own classes, accuracy is {figures['known_accuracy']:.1%}."
        if self.before:
            lines.append(
                f"The older model has {self.before._named_figure(main)}: "
                f"{count(len(self._worsened()), 'example')} got worse, "
                f"and {self._improved():,} better."
            )
        return lines

    def _figures_section(self) -> Section:
        models = {"this model": self.metrics, "older model": self.before and self.before.metrics}
        columns = {name: each for name, each in models.items() if each}
        columns["baseline"] = self._measures.baseline
        (estimated, interval), rows = self._kind.estimated, []
        for name, meaning in self._kind.meanings:
            if name not in self.metrics:
                continue
            if self.metrics[name] is None:
                meaning += f" It is undefined {UNDEFINED[name]}."
            elif name == estimated and self.metrics[interval]:
                meaning += f" Its 95% interval is {figure_text(self.metrics, interval)}."
            values = {
                column: figure_text(figures, name) if name in figures else ""
                for column, figures in columns.items()
            }
            rows.append({"figure": heading(name), **values, "meaning": meaning})
        legend = "The baseline is the best that one fixed answer for all the examples would score."
        return Section("figures", "Figures", rows, legend=legend, numbers=columns)

    def _cells(self, at: int, before: Measures | None) -> dict[str, Any]:
        cells = self._kind.cells(self._measures, at, before)
        return cells | {"note": ("unsure",) if self.unsure is not None and self.unsure[at] else ()}

    def _examples_section(
        self, name: str, noun: str, positions: np.ndarray, legend: str, before: Measures | None
    ) -> Section:
        shown = positions[:MOST_EXAMPLES].tolist()
        return Section(
            name,
            noun.capitalize() + ("" if before else "s"),
            [self._cells(at, before) for at in shown],
            len(positions),
            " ".join(filter(None, [legend, self._kind.legend, self._context.examples_note])),
            numbers=("suspicion", "error"),
            examples=[[self._example(at)] for at in shown],
            id_heading=noun,
        )

    def _example(self, at: int) -> ShownExample:
        return ShownExample(self.ids[at], self._context.examples.get(at))

    def _mistakes_section(self) -> Section:
        noun, worst = self._kind.worst_noun, self._measures.worst
        return self._examples_section("mistakes", noun, worst, "The worst come first.", None)

    def _confusions_section(self) -> list[Section]:
        rows = [
            {"class": str(label), "taken for": str(other), "examples": f"{times:,}"}
            | {"of the class": f"{times / self.per_label[label]['examples']:.0%}"}
            for label, other, times in self.confusions[:MOST_PAIRS]
        ]
        legend, numbers = "The most frequent come first.", ("examples", "of the class")
        section = Section("confusions", "Confusions", rows, len(self.confusions), legend, numbers)
        return [section] if rows else []

    def _labels_section(self) -> Section:
        kind, rows = self._kind, []
        # Targets have no F1, and keep their order.
        for label, figures in sorted(self.per_label.items(), key=lambda each: each[1].get("f1", 0)):
            row: dict[str, Any] = {kind.noun: str(label)}
            row["note"] = () if label in self._columns else ("not in the model",)
            row |= {heading(name): figure_text(figures, name) for name in kind.columns}
            rows.append(row | ({"F1, 0 to 100%": figures["f1"]} if "f1" in figures else {}))
        legend = "Errors are in the target's own units."
        if "f1" in kind.columns:
            legend = (
                "The lowest F1 first. Precision is the share of its predictions that are right, "
                "recall the share of its examples that are found, and F1 their harmonic mean."
            )
        undefined = [
            f"{heading(name)} is undefined {UNDEFINED[name]}"
            for name in kind.columns
            if name in UNDEFINED and any(each[name] is None for each in self.per_label.values())
        ]
        return Section(
            "labels",
            f"By {kind.noun}",
            rows,
            legend=legend,
            footnote=f"A dash: {'; '.join(undefined)}." if undefined else "",
            numbers=[heading(name) for name in kind.columns],
            prints_all=not self._method,
        )

    def _changes_sections(self) -> list[Section]:
        assert self.before
        kind = self._kind
        rows: list[dict[str, Any]] = [
            {
                kind.noun: str(each.label),
                "before": figure_text(each.before, kind.compared),
                "after": figure_text(each.after, kind.compared),
                "points": f"{each.gain:+.1f}" if each.gain else "0",
                **{name: f"{examples:,}" for name, examples in each.examples.items()},
                "taken by": tuple(f"{taker} ({rows})" for taker, rows in each.taken_by.items()),
            }
            for each in self._changes()
            if each.after.get("examples", 1)
        ]
        legend = f"The {heading(kind.compared)} of each {kind.noun}, the largest fall first."
        numbers = ("before", "after", "points", "worse", "better")
        changes = Section("changes", "What changed", rows, legend=legend, numbers=numbers)
        legend = "The older model did better on these examples."
        if self.task == "numbers":
            legend = "Their errors grew by more than the older model's mean error."
        older = self.before._measures
        worse = self._examples_section("worse", "worse now", self._worsened(), legend, older)
        return [replace(changes, prints_all=True), worse]


def column_names(model: Model) -> np.ndarray:
    """The model's classes, tags or targets. Targets that have no names go by position."""
    return objects(model.target_names or model.counts())


def _finite(figures: Figures) -> Figures:
    """JSON has no infinity."""
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in figures.items()
    }
