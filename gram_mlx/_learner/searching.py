"""Search a pool of any length for more of a kind, or for what to label next."""

import logging
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gram_mlx._data.embedding.embedder import Embedder
from gram_mlx._data.readers.examples import Examples, listing
from gram_mlx._data.readers.inputs import is_like_no_file
from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rows import Rows
from gram_mlx._engine.model import Model
from gram_mlx._engine.model.predictor import Predictor
from gram_mlx._evaluation import active_learning
from gram_mlx._evaluation.active_learning import CANDIDATES_EACH, CONTROL_EVERY, kernel_points
from gram_mlx._evaluation.evaluation import column_names
from gram_mlx._learner.evaluating import shown_items
from gram_mlx._learner.example_index import ExampleIndex, items_of, sources_of
from gram_mlx._learner.label_space import LabelSpace
from gram_mlx._learner.predicting import ROWS_AT_ONCE
from gram_mlx._learner.reading import Files, expected_by
from gram_mlx._learner.results import Match, Suggestion
from gram_mlx._system.encoder_tag import Tag
from gram_mlx.encoders._images import WITH_TEXT_TOWER, ImageEncoder
from gram_mlx.encoders._kinds import IMAGES, SOUNDS

#: A score for each of some vectors. Higher is better.
Scorer = Callable[[np.ndarray], np.ndarray]


def phrases_in(like: Any, model: Model) -> list[str]:
    """The texts that `like` consists of, if the model takes pictures or sounds. Or else none."""
    tag = Tag.parse(model.settings.encoder)
    if not tag or tag.kind not in (IMAGES.name, SOUNDS.name):
        return []
    if isinstance(like, Files):
        return like.paths if like.reading.get("literal") else []
    items = like if isinstance(like, list | tuple) else [like]
    are_texts = all(isinstance(each, str) and is_like_no_file(each) for each in items)
    return list(items) if are_texts else []


def likeness_to_phrases(model: Model, embedder: Embedder, pool: Any, phrases: list[str]) -> Scorer:
    """The mean cosine with these phrases, by which a text tower was trained to rank pictures."""
    if not all(map(str.strip, phrases)):
        raise ValueError("A phrase is blank. Say what to find.")
    given = (pool.reading if isinstance(pool, Files) else {}).get("encoder", embedder.given)
    expected = expected_by(model, False)
    encoder = embedder.encoder(expected.kind or "", expected.encoder, given, False, None)
    if not isinstance(encoder, ImageEncoder):
        raise ValueError(
            f"There is no file {phrases[0]!r:.60}. Give `like` an example: a phrase finds only "
            f'texts, and pictures with `encoder="{WITH_TEXT_TOWER}"`.'
        )
    wanted = _unit(encoder._encode_phrases(phrases)).mean(axis=0)
    return lambda vectors: _unit(vectors) @ wanted


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = np.asarray(vectors, float)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)


def likeness_to(model: Model, like: Iterable[Examples]) -> Scorer:
    """The mean of the model's Gaussian kernel with each of these: 1 for a copy of a lone one."""
    wanted = np.concatenate(
        [kernel_points(model.feature_map.quantise(each.vectors)) for each in like]
    )
    centre = wanted.mean(axis=0)  # Distances are more accurate near the origin.
    wanted = (wanted - centre).astype(float)

    def score(vectors: np.ndarray) -> np.ndarray:
        points = (kernel_points(model.feature_map.quantise(vectors)) - centre).astype(float)
        halves = np.square(points).sum(axis=1)[:, None] / 2 + np.square(wanted).sum(axis=1) / 2
        return np.exp(np.minimum(points @ wanted.T - halves, 0)).mean(axis=1)

    return score


def score_of(model: Model, predictor: Predictor, label: Label | None) -> Scorer:
    """The plain score of a class, tag or target, which need not be named if there is just one.

    Unlike a probability, it ranks rows in a model of one class too.
    """
    names = predictor.classes.tolist() if model.task.has_classes else column_names(model).tolist()
    if label is None and len(names) != 1:
        raise ValueError(f"Say what to find: give `like`, or a `label` among {listing(names)}.")
    if label is not None and model.task.has_classes:
        label = LabelSpace(model).require(label)
    if label is not None and str(label) not in map(str, names):
        raise ValueError(f"The model has no target {label!r}. It has {listing(names)}.")
    column = 0 if label is None else list(map(str, names)).index(str(label))
    quantise, scores = model.feature_map.quantise, predictor.readout.scores
    return lambda vectors: scores(quantise(vectors), 0, predictor.backend)[:, column]


def find(
    model: Model, pool: Iterable[Examples], carry: Sequence[str], score: Scorer, n: int
) -> list[Match]:
    """Only the best `n` so far are held."""
    best: list[Match] = []
    for examples in pool:
        parts = slices(len(examples), ROWS_AT_ONCE)
        scores = np.concatenate([score(examples.vectors[part]) for part in parts])
        for at in np.argsort(-scores, kind="stable")[:n].tolist():
            one = examples.take([at])
            example = _example(one, shown_items(one, model))
            best.append(Match(one.ids[0], float(scores[at]), example, _carried(one, carry)))
        best = sorted(best, key=lambda match: -match.score)[:n]
    return best


log = logging.getLogger("gram_mlx")


class AllLearnedError(ValueError):
    """There is nothing to suggest."""


class _Candidate(NamedTuple):
    priority: float
    content: bytes
    #: The column of its highest score.
    group: int
    #: Just this one. It is a copy, since a view would hold on to the whole batch.
    example: Examples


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
                one = examples.take([at])
                new.append(_Candidate(priorities[at], contents[at], groups[at], one))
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
    found = {}
    for ((_, content, _, one), is_random), guess in zip(chosen, guesses, strict=True):
        found[content] = Suggestion(
            one.ids[0],
            _example(one, items_of(one, names)),
            guess,
            is_random,
            _carried(one, carry),
            sources_of(one)[0],
            bool(one.own_ids and one.own_ids[0] is not None),
        )
    return found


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
    return model.feature_map.quantise(np.concatenate([x.example.vectors for x in candidates]))


def _example(one: Examples, items: list[Any]) -> Any:
    return one.vectors[0] if items[0] is None else items[0]


def _carried(one: Examples, carry: Sequence[str]) -> dict[str, str]:
    return dict(zip(carry, one.carried[0] if one.carried else (), strict=True))
