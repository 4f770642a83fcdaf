"""A model's predictions beside the labels, with all the figures that follow from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from gram_mlx._evaluation import metrics
from gram_mlx._evaluation.metrics import Figures
from gram_mlx._features.labels import Label
from gram_mlx._features.rows import objects
from gram_mlx._model import Model
from gram_mlx._system.atomic import StrPath

#: A text, or what makes a picture's thumbnail as JPEG.
Shown = str | Callable[[], bytes | None] | None

#: The mistakes whose texts or pictures are held, for the report to show.
MOST_MISTAKES = 200
#: A number is a mistake when its error is over this many times the root mean squared error.
_FAR = 2.0


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation:
    """The result of `Learner.evaluate`. Printing it gives a summary.

    Attributes
    ----------
    task : {"classes", "tags", "numbers"}
    accuracy : float or None
        The share of examples that are right; for tags, with all their tags. None for numbers.
    metrics : dict
        The figures for all examples, by name. One that has no meaning is None.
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
    #: The text or picture of each of the worst mistakes, by position, where it is known.
    _examples: Mapping[int, Shown] = field(default_factory=dict)

    @property
    def accuracy(self) -> float | None:
        return self.metrics.get("accuracy")

    def save_report(self, path: StrPath) -> None:
        """Write one HTML page that needs no other file and no network.

        It holds the texts or thumbnails of the mistakes, so it is as private as the data.
        """
        from gram_mlx._evaluation.report import write

        write(self, path)

    def __str__(self) -> str:
        from gram_mlx._evaluation.wording import caveats, headline

        return "\n".join([headline(self), *caveats(self)])

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {str(self).splitlines()[0]}>"


def of_classes(
    labels: np.ndarray, predictions: np.ndarray, badness: np.ndarray, ids: list[str]
) -> Evaluation:
    """Mistakes are ranked by `badness`."""
    given, predicted = labels.tolist(), predictions.tolist()
    overall, per_class = metrics.of_classes(given, predicted)
    return Evaluation(
        task="classes",
        metrics=overall,
        per_label=per_class,
        confusions=metrics.confusions(given, predicted),
        labels=labels,
        predictions=predictions,
        ids=ids,
        mistakes=_worst_first(objects(given) != objects(predicted), badness),
    )


def of_tags(
    labels: np.ndarray, tags: Sequence[Label], scores: np.ndarray, threshold: float, ids: list[str]
) -> tuple[Evaluation, np.ndarray]:
    """Also each row's badness: how far the score of its worst tag is past the threshold.

    `scores` has a column for each of `tags`. Any other tag in `labels` is never predicted.
    """
    lacking = sorted({tag for row in labels for tag in row} - set(tags), key=str)
    index = {tag: at for at, tag in enumerate([*tags, *lacking])}
    given = np.zeros((len(labels), len(index)), bool)
    for row, own in zip(given, labels, strict=True):
        row[[index[tag] for tag in own]] = True
    predicted = np.pad(scores >= threshold, [(0, 0), (0, len(lacking))])
    scores = np.pad(scores, [(0, 0), (0, len(lacking))])
    badness = np.where(given, threshold - scores, scores - threshold).max(axis=1, initial=-1)
    overall, per_tag = metrics.of_tags(list(index), given, predicted, scores)
    found = Evaluation(
        task="tags",
        metrics=overall,
        per_label=per_tag,
        labels=labels,
        predictions=objects(tuple(compress(tags, row)) for row in predicted),
        ids=ids,
        mistakes=_worst_first((given != predicted).any(axis=1), badness),
    )
    return found, badness


def of_numbers(
    labels: np.ndarray, names: Sequence[Label], predicted: np.ndarray, ids: list[str]
) -> tuple[Evaluation, np.ndarray]:
    """Also each row's badness: its largest error, over that target's root mean squared error."""
    given = np.array(labels.tolist(), float)
    overall, per_target = metrics.of_numbers(names, given, predicted)
    typical = np.array([figures["root_mean_squared_error"] or 1 for figures in per_target.values()])
    badness = (np.abs(predicted - given) / typical).max(axis=1)
    if len(names) == 1:
        given, predicted = given[:, 0], predicted[:, 0]
    found = Evaluation(
        task="numbers",
        metrics=overall,
        per_label=per_target,
        labels=given,
        predictions=predicted,
        ids=ids,
        mistakes=_worst_first(badness > _FAR, badness),
    )
    return found, badness


def target_names(model: Model) -> Sequence[Label]:
    """The names of a regressor's targets or, without any, their positions."""
    return model.target_names or list(model.counts())


def _worst_first(wrong: np.ndarray, badness: np.ndarray) -> np.ndarray:
    order = np.argsort(-badness, kind="stable")
    return order[wrong[order]]
