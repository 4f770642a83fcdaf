"""Choose what to label next from a stream of any length, holding only the best candidates."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from gram_mlx._embedding.embedder import Stream
from gram_mlx._evaluation import choosing
from gram_mlx._features.arrays import slices
from gram_mlx._learner.example_index import ExampleIndex
from gram_mlx._learner.predicting import ROWS_AT_ONCE
from gram_mlx._model import Model

log = logging.getLogger("gram_mlx")


@dataclass(frozen=True, eq=False)
class Suggestion:
    """An example that is worth labelling.

    Attributes
    ----------
    id : str
        Its id, its path, `file:row`, or its position in the list.
    example
        The text, the picture or the vector.
    guess
        What the model predicts for it now.
    random : bool
        Whether it was drawn at random, and not for being hard.
    """

    id: str
    example: Any
    guess: Any
    random: bool = False


@dataclass(frozen=True, eq=False)
class _Candidate:
    certainty: float
    vector: np.ndarray
    suggestion: Suggestion


def suggest(model: Model, stream: Stream, n: int, picks: dict[bytes, str]) -> list[Suggestion]:
    """`picks` gains how each was picked, by its content."""
    index = ExampleIndex(model) if model.settings.track_rows and not model.readout_only else None
    best: dict[Any, _Candidate] = {}  # By content, so that copies count once.
    pool = learned = 0
    for chunk in stream:
        is_new, contents = np.ones(len(chunk), bool), chunk.contents()
        if index:
            is_new = np.array([not each.labels() for each in index.copies(index.batch(chunk))])
        new = np.flatnonzero(is_new)
        pool, learned = pool + len(new), learned + len(is_new) - len(new)
        for part in slices(len(new), ROWS_AT_ONCE):
            places, X = new[part].tolist(), chunk.vectors[new[part]]
            for at, vector, certainty, guess in zip(places, X, *_opinions(model, X), strict=True):
                vector = vector.copy()  # A view would hold on to the whole chunk.
                example = chunk.items[at] if chunk.keys else vector
                candidate = _Candidate(certainty, vector, Suggestion(chunk.ids[at], example, guess))
                best.setdefault(contents[at], candidate)
        ranked = sorted(best.items(), key=lambda item: item[1].certainty)
        best = dict(ranked[: choosing.CANDIDATES_EACH * n])
    if not best:
        raise ValueError("The model has learned all of these examples. Give it unlabelled ones.")
    if learned:
        log.info(f"Passed over {learned:,} that the model has learned.")

    # Of a small pool only the less certain half is considered.
    candidates = list(best.values())[: max(n, pool // 2)]
    rows = model.feature_map.quantise(np.array([each.vector for each in candidates]))
    guesses = np.array([str(each.suggestion.guess) for each in candidates])
    chosen, contents = choosing.choose(model.feature_map, rows, guesses, n), list(best)
    picks.update({contents[at]: "hard" for at in chosen})
    return [candidates[at].suggestion for at in chosen]


def _opinions(model: Model, X: np.ndarray) -> tuple[list[float], list[Any]]:
    """For each row, how certain the model is, and its prediction."""
    columns, scores = model.scores(X)
    if model.task.name == "numbers":
        # A regressor's variance at a row grows with that row's leverage.
        certainty = -model.leverage(model.feature_map.quantise(X), model.options.alpha)
        guesses = [row[0] if len(row) == 1 else tuple(row) for row in scores.tolist()]
    elif model.task.name == "tags":
        certainty = np.abs(scores - model.unsure_below).min(axis=1, initial=1)
        guesses = [tuple(columns[row].tolist()) for row in scores >= model.unsure_below]
    else:
        ranked = np.sort(scores, axis=1)
        certainty = ranked[:, -1] - (ranked[:, -2] if len(columns) > 1 else 0)
        guesses = columns[scores.argmax(axis=1)].tolist()
    return certainty.tolist(), guesses
