"""A model's predictions beside the labels, with the figures and the sentences that follow."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rows import objects
from gram_mlx._engine.model import Model
from gram_mlx._evaluation import report
from gram_mlx._evaluation.metrics import (
    HEADINGS,
    METRICS,
    Figures,
    Measures,
    Metrics,
    figure_text,
    plural,
)
from gram_mlx._system.atomic import StrPath

AnyEvaluation = TypeVar("AnyEvaluation", bound="Evaluation")


@dataclass(frozen=True)
class Context:
    """What the report tells its reader beyond the figures."""

    #: The names of the model and of the older one, if they came from files.
    model: str | None = None
    older_model: str | None = None
    #: Whatever else bears on the figures.
    notes: tuple[str, ...] = ()
    #: The classes or tags of the examples that the model lacks.
    unknown: frozenset[Label] = frozenset()
    #: The examples that the report lists, by position, and why any of them is not at hand.
    examples: Mapping[int, report.Shown] = field(default_factory=dict)
    examples_note: str | None = None


class LabelChange(NamedTuple):
    """How a class, tag or target fares under the older model and under the newer."""

    label: Label
    before: Figures
    after: Figures
    #: In percentage points of the figure that the task compares, or None if that is undefined.
    gain: float | None
    #: How many of a class's examples each other class has taken.
    taken_by: dict[Label, int]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation:
    """The result of `Learner.evaluate`. Printing it gives a summary.

    Attributes
    ----------
    task : {"classes", "tags", "numbers"}
    accuracy : float or None
        The share of examples that are right; for tags, with all their tags. None for numbers.
    metrics : dict
        The figures for all examples, by name. One that is undefined is None.
    per_label : dict
        The figures for each class, tag or target.
    confusions : list of (label, predicted, count)
        For classes, the most frequent first.
    labels, predictions : ndarray
        For each example, a class, a tuple of tags, a number or a row of numbers.
    ids : list of str
    mistakes : ndarray
        The positions of the examples that are wrong, the worst first.
    learned : int
        How many of the examples the model has learned, which makes them too easy.
    skipped : int
        Files and rows of the input that were not used.
    before : Evaluation or None
        That of the model given as `against`.
    """

    task: str
    metrics: Figures
    per_label: dict[Label, Figures]
    confusions: list[tuple[Label, Label, int]] = field(default_factory=list)
    labels: np.ndarray
    predictions: np.ndarray
    ids: list[str]
    mistakes: np.ndarray
    learned: int = 0
    skipped: int = 0
    before: "Evaluation | None" = None
    _measures: Measures
    _context: Context = Context()

    #: What the headline puts before the name of its figure.
    _method: ClassVar[str] = ""

    @property
    def accuracy(self) -> float | None:
        return self.metrics.get("accuracy")

    def save_report(self, path: StrPath) -> None:
        """Write one HTML page that needs no other file and no network.

        It holds the texts or thumbnails of the mistakes, so it is as private as the data. It
        replaces an earlier report, but no other file.
        """
        report.write(path, found=self)

    def __str__(self) -> str:
        return "\n".join([self._headline(), *self._caveats()])

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._headline()}>"

    @classmethod
    def _of(
        cls: type[AnyEvaluation], metrics: Metrics, measures: Measures, **more: Any
    ) -> AnyEvaluation:
        return cls(
            task=metrics.task,
            metrics=measures.overall,
            per_label=measures.per_label,
            confusions=measures.confusions,
            labels=measures.labels,
            predictions=measures.predictions,
            mistakes=measures.mistakes,
            _measures=measures,
            **more,
        )

    # The rest is for the report and the commands, which say the same things.

    @property
    def _terms(self) -> Metrics:
        return METRICS[self.task]

    def _counted(self) -> int:
        """How many examples the overall figures come from."""
        return len(self.ids)

    def _headline(self) -> str:
        name, examples = self._terms.main, plural(len(self.ids), "example")
        if self._counted() < len(self.ids):
            examples = f"{self._counted():,} of {examples}"
        text = f"{self._method}{HEADINGS[name]} {figure_text(self.metrics, name)} on {examples}."
        return text[0].upper() + text[1:]

    def _interval(self) -> str | None:
        name, interval = self._terms.estimated
        if self.metrics[interval] is None:
            return None
        return f"with 95% confidence, {HEADINGS[name]} is {figure_text(self.metrics, interval)}"

    def _caveats(self) -> list[str]:
        """What makes the figures better or worse than those of new examples would be."""
        notes = []
        if self.learned:
            notes.append(
                f"The model has learned {self.learned:,} of these {len(self.ids):,} examples, so "
                "the figures flatter it. Test on new examples, or use `audit`, which needs none."
            )
        if self.before and self.before.learned:
            notes.append(
                f"The older model has learned {self.before.learned:,} of these {len(self.ids):,} "
                "examples, so its figures flatter it. Compare on examples that neither has learned."
            )
        return notes

    def _weakest_first(self) -> list[tuple[Label, Figures]]:
        """By F1. Targets have none, and keep their order."""
        return sorted(self.per_label.items(), key=lambda item: item[1].get("f1", 0))

    def _contrast(self, at: int) -> dict[str, Any]:
        return self._terms.contrast(self.labels[at], self.predictions[at], self.per_label)

    def _worsened(self) -> np.ndarray:
        """The positions of the examples on which the older model did better, the worst first."""
        if self.before is None:
            return self.mistakes[:0]
        worst = self._measures.worst
        growth = (self._measures.losses - self.before._measures.losses)[worst]
        return worst[np.argsort(-growth, kind="stable")][: np.count_nonzero(growth > 0)]

    def _changes(self) -> list[LabelChange]:
        """Since the older model, the largest fall first."""
        if self.before is None:
            return []
        takers: dict[Label, Counter[Label]] = defaultdict(Counter)
        if self.confusions:
            at = self._worsened()
            for label, taker in zip(self.labels[at], self.predictions[at], strict=True):
                takers[label][taker] += 1
        changes, name = [], self._terms.compared
        for label, now in self.per_label.items():
            was = self.before.per_label[label]
            # Rounded, so that a fall from 80% to 70% is no more than 10 points.
            gain = None if now[name] is None else round(100 * (now[name] - was[name]), 9)
            changes.append(LabelChange(label, was, now, gain, dict(takers[label].most_common())))
        return sorted(changes, key=lambda change: change.gain or 0)

    def _listed(self) -> list[int]:
        """The positions of the examples that the report shows."""
        lists = self._measures.worst, self._worsened()
        return sorted({at for each in lists for at in each[: report.MOST_EXAMPLES].tolist()})


def column_names(model: Model) -> np.ndarray:
    """The model's classes, tags or targets. Targets that have no names go by position."""
    return objects(model.target_names or model.counts())
