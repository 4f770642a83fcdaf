"""What each route does: a request's examples and ids to `Learner` calls, and results to JSON."""

import base64
import hashlib
import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from gram_mlx import Learner
from gram_mlx._server import schemas
from gram_mlx._server.pool import Pool
from gram_mlx._server.schemas import Card, Cards
from gram_mlx._server.served import ServedModel
from gram_mlx.encoders._kinds import KINDS, InputKind, Media, kind_of

#: For each task: the metric to show, its interval, its name, and whether it is a share.
_ESTIMATES = {
    "classes": ("accuracy", "interval", "accuracy", True),
    "tags": ("micro_f1", "micro_f1_interval", "F1", True),
    "numbers": ("r2", "r2_interval", "R²", False),
}
#: `suggest` chooses from a fresh random sample of this size, so any pool is as quick.
_SAMPLE = 3000
_BY_ROLE: dict[Any, InputKind] = {kind.noun: kind for kind in KINDS.values()}


class Service:
    def __init__(self, model: ServedModel, pool: Pool) -> None:
        self.model, self.pool = model, pool
        #: For each example of the pool that was suggested, whether it was drawn at random.
        self._is_random: dict[str, bool] = {}
        self._audited: tuple[int, Any] = (-1, None)
        self._auditing, self._labelling = threading.Lock(), threading.Lock()

    @property
    def learner(self) -> Learner:
        return self.model.learner

    def info(self) -> schemas.Info:
        """What the model holds, and how much of the pool is encoded."""
        held = self.model.holdings()
        info = held.info
        empty: dict[str, Any] = {"task": self.learner.task, "examples": 0}
        fields = asdict(info) if info else empty
        fields |= {"counts": {str(name): n for name, n in fields.get("counts", {}).items()}}
        fields["kind"] = self._kind()
        return schemas.Info(
            **fields,
            name=self.model.path.name,
            version=held.version,
            pool=self.pool.progress(),
        )

    def predict(self, body: schemas.Predict) -> schemas.Predictions:
        examples = self._decoded(body.examples)
        found = self.learner.predictions(examples, body.ids, top=body.top, window=body.window)
        return schemas.Predictions(predictions=[schemas.Prediction(**vars(each)) for each in found])

    def learn(self, body: schemas.Learn) -> schemas.Change:
        """Add examples. One that the model holds under its label is passed over."""
        ids = [str(name) for name in body.ids or map(_id_from_content, body.examples)]
        examples = self._decoded(body.examples)
        change = self.model.change("learn", examples=examples, labels=body.labels, ids=ids)
        return schemas.Change(**vars(change), ids=ids)

    def correct(self, body: schemas.Correct) -> schemas.Change:
        """Give these examples these labels, in one step."""
        return schemas.Change(**vars(self.model.change("correct", **dict(body))))

    def forget(self, body: schemas.Forget) -> schemas.Change:
        """Become the model that never saw some examples, or a whole class."""
        arguments = dict(body) | {"examples": body.examples and self._decoded(body.examples)}
        return schemas.Change(**vars(self.model.change("forget", **arguments)))

    def relabel(self, body: schemas.Relabel) -> schemas.Change:
        """Rename classes or tags by {old: new}. One name joins them, and null drops a tag."""
        return schemas.Change(**vars(self.model.change("relabel", mapping=body.mapping)))

    def explain(self, body: schemas.Explain) -> schemas.Explanation:
        """The answer for one example, and the learned examples whose votes count most."""
        if (body.example is None) == (body.id is None):
            raise ValueError("Give either `example` or `id`.")
        examples = self._decoded([body.example]) if body.id is None else self._inputs([body.id])
        (prediction,) = self.learner.predictions(examples, top=3, window=math.inf)
        found = self.learner.explain(examples[0], top=body.top)
        return schemas.Explanation(
            label=found.label,
            runner_up=found.runner_up,
            score=found.score,
            evidence=[self.card(v.id, label=v.label, vote=v.vote) for v in found.evidence],
            prediction=schemas.Prediction(**vars(prediction)),
        )

    def suggest(self, body: schemas.Suggest) -> Cards:
        """The examples of the pool that are most worth labelling, each with a guess."""
        free = self.pool.unlabelled(without=map(str, body.exclude))
        places = np.random.default_rng().permutation(free)[: max(_SAMPLE, 20 * body.n)]
        if not len(places):
            return Cards(examples=[], total=0)
        inputs, ids = self.pool.inputs(places), [self.pool.ids[at] for at in places]
        try:
            chosen = self.learner.suggest(inputs, body.n, ids)
        except ValueError as error:
            if "has learned all" not in str(error):
                raise
            chosen = []  # It holds the rest under other ids.
        self._is_random |= {each.id: each.random for each in chosen}
        return self._guessed(each.id for each in chosen)

    def find(self, body: schemas.Find) -> Cards:
        """The unlabelled examples of the pool that are most like some examples, or a class."""
        like = self._inputs(body.ids) if body.ids else body.like and self._decoded(body.like)
        places = self.pool.unlabelled(without=map(str, body.ids or ()))
        if not len(places):
            return Cards(examples=[], total=0)
        inputs, ids = self.pool.inputs(places), [self.pool.ids[at] for at in places]
        matches = self.learner.find(inputs, like, body.label, body.n, ids)
        found = self._guessed(each.id for each in matches)
        for card, match in zip(found.examples, matches, strict=True):
            card.score = match.score
        return found

    def guess(self, body: schemas.Guess) -> Cards:
        """These examples of the pool, each with the model's guess as it is now."""
        return self._guessed(map(str, body.ids))

    def label(self, body: schemas.Correct) -> schemas.Change:
        """Learn these examples of the pool under these labels."""
        ids = [str(name) for name in body.ids]
        examples = [self.pool.items[self.pool.place(name)] for name in ids]
        with self._labelling:
            if taken := [name for name in ids if name in self.model.holdings().by_id]:
                raise ValueError(f"{taken[0]} has a label already. Correct it under Review.")
            if len(set(ids)) < len(ids):
                raise ValueError("An id is given twice. Give each example one label.")
            random = [self._is_random.get(name, False) for name in ids]
            change = self.model.change(
                "learn",
                examples=examples,
                labels=body.labels,
                ids=ids,
                random=random,
                roles=self.pool.roles,
            )
        return schemas.Change(**vars(change))

    def examples(self, label: str | None, part: slice) -> Cards:
        found = [
            each
            for each in self.model.holdings().examples
            if label is None or label in map(str, np.atleast_1d(each.label).tolist())
        ]
        cards = [self.card(each.id, each, label=each.label) for each in found[part]]
        return Cards(examples=cards, total=len(found))

    def audit(self, label: str | None, predicted: str | None, part: slice) -> schemas.Audit:
        with self._auditing:
            if self._audited[0] != (version := self.model.version):
                self._audited = version, self.learner.audit()
            found = self._audited[1]
        labels, likelier = found.labels.tolist(), found.predictions.tolist()
        suspects = [
            at
            for at in found.mistakes.tolist()
            if label in (None, str(labels[at])) and predicted in (None, str(likelier[at]))
        ]
        metric, range_name, name, is_share = _ESTIMATES[found.task]
        value, interval = found.metrics[metric], found.metrics.get(range_name)
        estimate = None
        if value is not None:
            estimate = schemas.Estimate(
                name=name,
                value=value,
                interval=interval,
                is_share=is_share,
                examples=int(found.counted.sum()),
            )
        return schemas.Audit(
            estimate=estimate,
            notes=[found.summary, *found.notes],
            confusions=found.confusions[: schemas.MOST_EXAMPLES],
            examples=[
                self.card(found.ids[at], label=labels[at], guess=likelier[at])
                for at in suspects[part]
            ],
            total=len(suspects),
        )

    def media(self, name: str) -> Media:
        item, kind = _media_in(self._item(name))
        if media := kind and kind.show(item):
            return media
        raise ValueError(f"There is no picture or sound for {name}. Its file may have moved.")

    def card(self, name: str | None, held: Any = None, **fields: Any) -> Card:
        held = held or self.model.holdings().by_id.get(name)
        item = self._item(name) if held is None else self.pool.item_of(held)
        card = Card(
            id=held.id if held else name if name in self.pool else None,
            in_pool=name in self.pool,
            at_hand=name is not None and item is not None,
            **{"label": held and held.label} | fields,
        )
        if isinstance(item, str):
            card.example = item
        elif isinstance(item, dict):
            card.example = {key: _as_text(cell) for key, cell in item.items()}
        if kind := _media_in(item)[1]:
            card.media = "picture" if kind.media_type.startswith("image") else "sound"
        return card

    def _guessed(self, ids: Iterable[str]) -> Cards:
        places = [self.pool.place(name) for name in ids]
        cards = [self.card(self.pool.ids[at]) for at in places]
        if cards and (info := self.model.holdings().info) and info.examples:
            found = self.learner.predictions(self.pool.inputs(places), top=5, window=math.inf)
            for card, each in zip(cards, found, strict=True):
                card.guess, card.probability = each.label, each.probability
                card.runner_up, card.top = each.runner_up, each.top
        return Cards(examples=cards, total=len(cards))

    def _kind(self) -> str | None:
        """A model of a user's own encoder does not know what that takes, but the pool shows it."""
        info = self.model.last_info
        if info is None:
            return self.pool.kind
        return self.pool.kind if self.pool.kind and info.kind == "vectors" else info.kind

    def _item(self, name: str | None) -> Any:
        """The text, path or cells of an example of the model or the pool, if they are at hand."""
        if held := self.model.holdings().by_id.get(name):
            return self.pool.item_of(held)
        return self.pool.items[self.pool.place(name)] if name and name in self.pool else None

    def _inputs(self, ids: Sequence[Any]) -> Any:
        names = [str(name) for name in ids]
        if all(name in self.pool for name in names):
            return self.pool.inputs([self.pool.place(name) for name in names])
        items = [self._item(name) for name in names]
        for name, item in zip(names, items, strict=True):
            if item is None:
                raise ValueError(f"Neither the pool nor the model has the content of {name}.")
        return items

    def _decoded(self, examples: Sequence[Any]) -> list[Any]:
        """A `Learner` of pictures or sounds takes a string as a path, so none may reach it."""
        info = self.model.last_info
        columns = (info and info.columns) or {}

        def decoded(item: Any, kind: InputKind | None) -> Any:
            if isinstance(item, dict):
                return {
                    name: decoded(cell, _BY_ROLE.get(columns.get(name, {}).get("role")))
                    for name, cell in item.items()
                }
            if not isinstance(item, str) or (kind and not kind.suffixes):
                return item
            heading, is_data, data = item.partition(";base64,")
            if is_data and heading.startswith("data:"):
                return base64.b64decode(data)
            if kind and item:
                raise ValueError(
                    f"Send each {kind.noun} as a data: URL in base64. No path is ever opened."
                )
            return item

        return [decoded(item, KINDS.get(self._kind() or "")) for item in examples]


def _media_in(item: Any) -> tuple[Any, InputKind | None]:
    """A picture or a sound and its kind: the item itself, or the first such cell of a row."""
    for part in item.values() if isinstance(item, dict) else [item]:
        if (kind := kind_of(part)) and kind.suffixes:
            return part, kind
    return None, None


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return "" if cell is None or isinstance(cell, bytes) else str(cell)


def _id_from_content(example: Any) -> str:
    return hashlib.sha256(ascii(example).encode()).hexdigest()[:16]
