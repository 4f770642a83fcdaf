"""Choose what to label next from a stream of any length, holding only the best candidates."""

import logging
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gram_mlx._data.readers.examples import Examples
from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.rows import Rows
from gram_mlx._engine.model import Model
from gram_mlx._engine.model.predictor import Predictor
from gram_mlx._evaluation import active_learning
from gram_mlx._evaluation.active_learning import CANDIDATES_EACH, CONTROL_EVERY
from gram_mlx._learner.example_index import ExampleIndex, source_of
from gram_mlx._learner.predicting import ROWS_AT_ONCE

log = logging.getLogger("gram_mlx")


@dataclass(frozen=True, eq=False)
class Suggestion:
    """An example that is worth labelling. `Learner.learn` takes it in place of the example.

    Attributes
    ----------
    id : str
        Its id, its path, `file:row`, or its position in the list.
    example
        The text, the picture, the sound, the dict of cells or the vector.
    guess
        What the model predicts for it now. None if it has learned nothing.
    random : bool
        Whether it was drawn at random, for the audit to estimate from, and not for being hard.
    columns : dict
        The cells of the input's row that were asked for.
    source : str or None
        Where it was read: a path, or a row such as `tickets.csv:5`.
    """

    id: str
    example: Any
    guess: Any
    random: bool = False
    columns: dict[str, str] = field(default_factory=dict)
    source: str | None = None
    #: False if `id` is only its place, which `learn` must not keep as an id.
    _has_own_id: bool = field(default=True, repr=False)


class AllLearnedError(ValueError):
    """There is nothing to suggest."""


class _Candidate(NamedTuple):
    priority: float
    content: bytes
    id: str
    #: None for a vector.
    item: Any
    vector: np.ndarray
    carried: tuple[str, ...]
    #: The column of its highest score.
    group: int
    source: str | None
    has_own_id: bool


class _Shortlist:
    """The examples with the lowest priorities so far. Copies count once."""

    def __init__(self, size: int) -> None:
        self._size, self.offered = size, 0
        self.best: list[_Candidate] = []

    def offer(
        self, examples: Examples, contents: list[bytes], priorities: np.ndarray, groups: np.ndarray
    ) -> None:
        """An example with an infinite priority is not on offer."""
        self.offered += int(np.isfinite(priorities).sum())
        bar = self.best[-1].priority if len(self.best) == self._size else np.inf
        held, new = {each.content for each in self.best}, list[_Candidate]()
        for at in np.argsort(priorities, kind="stable").tolist():
            if priorities[at] >= bar or len(new) == self._size:
                break
            if contents[at] not in held:
                held.add(contents[at])
                item = examples.items[at] if isinstance(examples.items, list) else None
                vector = examples.vectors[at].copy()  # A view would hold on to the whole batch.
                carried = examples.carried[at] if examples.carried else ()
                own = examples.ids[at], item, vector, carried, groups[at]
                name = examples.own_ids[at] if examples.own_ids else None
                source = source_of(examples.sources[at], name, item)
                new.append(_Candidate(priorities[at], contents[at], *own, source, name is not None))
        self.best = sorted(self.best + new, key=lambda each: each.priority)[: self._size]


def suggest(
    model: Model,
    predictor: Predictor | None,
    stream: Iterable[Examples],
    carry: Sequence[str],
    n: int,
    draws: bool,
) -> dict[bytes, Suggestion]:
    """The suggestions by their content. Only a model that has learned has a `predictor`.

    If it `draws`, a fifth of the pool, told by hash, is only ever picked at random. So the random
    picks stay a fair sample of the pool however many hard examples have been taken from it.
    """
    guide = None
    if predictor:
        guide = active_learning.proxy(model) if draws else model
    hard, random, learned = _Shortlist(CANDIDATES_EACH * n), _Shortlist(n), 0
    for examples in stream:
        contents, is_new = examples.contents(), _is_new(model, examples)
        learned += len(examples) - int(is_new.sum())
        lots = np.array(list(map(zlib.crc32, contents)), float)
        is_reserved = (lots % CONTROL_EVERY == 0) & draws
        certainty, groups = np.full(len(lots), np.inf), np.zeros(len(lots), np.intp)
        free = np.flatnonzero(is_new & ~is_reserved)
        if guide is None:  # The candidates are then a random sample.
            certainty[free] = lots[free]
        else:
            for at in (free[part] for part in slices(len(free), ROWS_AT_ONCE)):
                rows = model.feature_map.quantise(examples.vectors[at])
                certainty[at], groups[at] = active_learning.certainty(guide, rows)
        hard.offer(examples, contents, certainty, groups)
        random.offer(examples, contents, np.where(is_new & is_reserved, lots, np.inf), groups)
    if not hard.best and not random.best:
        raise AllLearnedError(
            "The model has learned all of these examples. Give it unlabelled ones."
        )
    if learned:
        log.info(f"Passed over {learned:,} that the model has learned.")

    chosen = _interleaved(_varied(model, hard, n, guide is not None), random.best, n, model.rows())
    guesses: list[Any] = [None] * len(chosen)
    if predictor:
        scores = predictor.scores(_rows(model, [each for each, _ in chosen]))
        guesses = predictor.task.answers(predictor.classes, scores, predictor.threshold)
    # Before there is a model, nothing else remembers the names of a table's columns.
    names = None if predictor else model.feature_names
    return {
        each.content: Suggestion(
            each.id,
            _example(each, names),
            guess,
            is_random,
            dict(zip(carry, each.carried, strict=True)),
            each.source,
            each.has_own_id,
        )
        for (each, is_random), guess in zip(chosen, guesses, strict=True)
    }


def _is_new(model: Model, examples: Examples) -> np.ndarray:
    if model.is_empty() or model.readout_only or not model.settings.track_rows:
        return np.ones(len(examples), bool)
    with model.lock:
        index = ExampleIndex(model)
        return ~index.has(index.batch(examples))


def _varied(model: Model, hard: _Shortlist, n: int, by_certainty: bool) -> list[_Candidate]:
    """Of a small pool only the less certain half counts. The least certain weigh most."""
    candidates = hard.best[: max(n, hard.offered // 2)] if by_certainty else hard.best
    if not candidates:
        return []
    points = active_learning.narrow_points(model.feature_map, _rows(model, candidates))
    weights = np.linspace(1, 0 if by_certainty else 1, len(points), False, dtype=np.float32)
    groups = np.array([each.group for each in candidates])
    return [candidates[at] for at in active_learning.varied(points, weights, groups, n)]


def _interleaved(
    hard: list[_Candidate], random: list[_Candidate], n: int, learned: int
) -> list[tuple[_Candidate, bool]]:
    """Each pick, and whether it is random: every fifth is, until either kind runs out.

    The count goes on from the examples `learned`, so that it holds for one pick at a time too.
    """
    queues, chosen = {False: hard[::-1], True: random[::-1]}, []
    for place in range(learned + 1, learned + 1 + min(n, len(hard) + len(random))):
        is_random = not queues[False] or (place % CONTROL_EVERY == 0 and bool(queues[True]))
        chosen.append((queues[is_random].pop(), is_random))
    return chosen


def _rows(model: Model, candidates: Sequence[_Candidate]) -> Rows:
    return model.feature_map.quantise(np.array([each.vector for each in candidates]))


def _example(candidate: _Candidate, names: Sequence[str] | None) -> Any:
    if candidate.item is not None:
        return candidate.item
    return dict(zip(names, candidate.vector.tolist(), strict=True)) if names else candidate.vector
