"""Search a pool for more of a kind: by examples, by a phrase, or by a class."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gram_mlx._data.embedding.embedder import Embedder
from gram_mlx._data.readers.examples import Examples, listing
from gram_mlx._data.readers.formats import is_like_no_file
from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.model import Model
from gram_mlx._engine.model.predictor import Predictor
from gram_mlx._evaluation.active_learning import kernel_points
from gram_mlx._evaluation.evaluation import column_names
from gram_mlx._learner.evaluating import items_of
from gram_mlx._learner.files import Files
from gram_mlx._learner.label_space import LabelSpace
from gram_mlx._learner.predicting import ROWS_AT_ONCE
from gram_mlx._learner.reading import expected_by
from gram_mlx._system.encoder_tag import Tag
from gram_mlx.encoders._images import WITH_TEXT_TOWER, ImageEncoder
from gram_mlx.encoders._kinds import IMAGES, SOUNDS

#: A score for each of some vectors. Higher is better.
Scorer = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Match:
    """An example that `Learner.find` found.

    Attributes
    ----------
    id : str
        Its id, its path, `file:row`, or its position in the list.
    score : float
        Its mean kernel with the examples that it is like, or its plain ridge score for the label.
    example
        The text, the picture, the sound, the dict of cells or the vector.
    columns : dict
        The cells of the input's row that were asked for.
    """

    id: str
    score: float
    example: Any
    columns: dict[str, str] = field(default_factory=dict)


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
        order = np.argsort(-scores, kind="stable")[:n]
        top = examples.take(order.tolist())
        for at, item in enumerate(items_of(top, model)):
            example = top.vectors[at].copy() if item is None else item
            columns = dict(zip(carry, top.carried[at] if top.carried else (), strict=True))
            best.append(Match(top.ids[at], float(scores[order[at]]), example, columns))
        best = sorted(best, key=lambda match: -match.score)[:n]
    return best
