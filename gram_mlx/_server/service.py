"""The routes that mirror `Learner`: a request's examples and ids to calls, and results to JSON."""

import base64
import heapq
import math
import os
import threading
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx import Learner
from gram_mlx._learner.results import Prediction
from gram_mlx._server import schemas
from gram_mlx._server.pool import Pool
from gram_mlx._server.schemas import Card, Cards
from gram_mlx._server.served import ServedModel
from gram_mlx.encoders._kinds import KINDS, InputKind, Media, kind_of, kind_of_file

#: For each task: the metric to show, its interval, its name, and whether it is a share.
_ESTIMATES = {
    "classes": ("accuracy", "interval", "accuracy", True),
    "tags": ("micro_f1", "micro_f1_interval", "F1", True),
    "numbers": ("r2", "r2_interval", "R²", False),
}
#: One figure can stand for an estimate from this many examples, with an interval this narrow.
_ENOUGH_EXAMPLES, _WIDEST_INTERVAL = 30, 0.2


class Service:
    def __init__(self, model: ServedModel, pool: Pool) -> None:
        self.model, self.pool = model, pool
        self._audited: tuple[int, Any] = (-1, None)
        self._auditing = threading.Lock()

    @property
    def learner(self) -> Learner:
        return self.model.learner

    @property
    def kind(self) -> str | None:
        """A model of a user's own encoder does not know what that takes, but the pool shows it."""
        own = self.model.info.kind if self.model.info else None
        return (self.pool.kind or own) if own in (None, "vectors") else own

    def predict(self, body: schemas.Predict) -> schemas.Predictions:
        """A prediction for each example. It does not wait for a change that is under way."""
        examples = self._to_ask(body.examples)
        found = self.learner.predictions(examples, body.ids, top=body.top, window=body.window)
        return schemas.Predictions(predictions=[schemas.Prediction(**vars(each)) for each in found])

    def learn(self, body: schemas.Learn) -> schemas.Change:
        """Add examples. One that the model holds is passed over, or moves to its new label."""
        return self._change("learn", dict(body))

    def correct(self, body: schemas.Correct) -> schemas.Change:
        """Give these examples these labels, in one step."""
        return self._change("correct", dict(body))

    def forget(self, body: schemas.Forget) -> schemas.Change:
        """Become the model that never saw some examples, or a whole class."""
        return self._change("forget", dict(body))

    def relabel(self, body: schemas.Relabel) -> schemas.Change:
        """Rename classes or tags by {old: new}. One name joins them, and null drops a tag."""
        return self._change("relabel", dict(body))

    def describe(self, body: schemas.Describe) -> schemas.Change:
        """Give a model of texts classes or tags from their names, or from descriptions."""
        if self.kind not in (None, "text"):
            raise ValueError("Only classes of texts can be described. Label some examples instead.")
        return self._change("describe", dict(body))

    def explain(self, body: schemas.Explain) -> schemas.Explanation:
        """The answer for one example, and the kept examples whose votes count most."""
        if (body.example is None) == (body.id is None):
            raise ValueError("Give either `example` or `id`.")
        version, info = self.model.version, self.model.info
        given = self._to_ask([body.example]) if body.id is None else self.inputs([body.id])
        (prediction,) = self.learner.predictions(given, top=3, window=math.inf)
        answer = schemas.Explanation(
            label=prediction.label,
            runner_up=prediction.runner_up,
            prediction=schemas.Prediction(**vars(prediction)),
            version=version,
        )
        if info and info.examples_kept == info.examples and not info.readout_only:
            found = self.learner.explain(given, top=body.top)
            votes = {each.id: each.vote for each in found.evidence if each.id}
            answer.evidence = self.cards(votes, vote=votes)
            answer.descriptions = [
                (each.label, each.example, each.vote) for each in found.evidence if each.description
            ]
            answer.runner_up, answer.score = found.runner_up, found.score
        if body.id is None and (media := _shown(given[0])):
            data = base64.b64encode(media.data).decode()
            answer.preview = f"data:{media.media_type};base64,{data}"
        return answer

    def examples(self, query: schemas.Listing) -> Cards:
        """The kept examples, in the order of their ids."""
        version, ids = self.model.version, self.ids_with(query.label)
        later = (name for name in ids if query.after is None or name > query.after)
        cards = self.cards(heapq.nsmallest(query.limit, later))
        return Cards(examples=cards, total=len(ids), version=version)

    def audit(self, query: schemas.Limit) -> schemas.Audit:
        """The estimated accuracy, and the labels that look most wrong."""
        version, found = self.audited()
        metric, range_name, name, is_share = _ESTIMATES[found.task]
        value, interval = found.metrics[metric], found.metrics.get(range_name)
        counted, estimate = int(found.counted.sum()), None
        if value is not None:
            is_enough = counted >= _ENOUGH_EXAMPLES
            # Only accuracy has an interval that holds for a handful of examples.
            interval = interval if is_enough or metric == "accuracy" else None
            is_narrow = interval is not None and interval[1] - interval[0] <= _WIDEST_INTERVAL
            estimate = schemas.Estimate(
                name=name,
                value=value,
                interval=interval,
                is_share=is_share,
                examples=counted,
                is_precise=is_enough and is_narrow,
            )
        suspects = self.suspects(found)
        return schemas.Audit(
            estimate=estimate,
            notes=found.notes,
            confusions=found.confusions[: schemas.MOST_EXAMPLES],
            copies=len(found.duplicates),
            examples=self.cards(list(suspects)[: query.limit], likelier=suspects),
            total=len(suspects),
            version=version,
        )

    def media(self, name: str) -> Media:
        if media := _shown(self.item(name)):
            return media
        raise ValueError(f"There is no picture or sound for {name}. Its file may have moved.")

    # What the page's routes need too

    def audited(self) -> tuple[int, Any]:
        """The current version, and its audit."""
        with self._auditing:
            if self._audited[0] != (version := self.model.version):
                self._audited = version, self.learner.audit()
            return self._audited

    @staticmethod
    def suspects(audit: Any) -> dict[str, Any]:
        """The likelier label of each, by id, the most suspect first."""
        ids = (audit.ids[at] for at in audit.mistakes.tolist())
        return dict(zip(ids, audit.predictions[audit.mistakes].tolist(), strict=True))

    def ids_with(self, label: str | None) -> list[str]:
        """Those of the kept examples with a class or tag, or of all, the oldest first."""
        held = self.model.held.copy().items()
        return [name for name, each in held if label is None or label in names_in(each.label)]

    def cards(self, ids: Iterable[str], **fields: dict[str, Any]) -> list[Card]:
        """Those of these that the model or the pool has. Each of `fields` has a value by id."""
        found = (self._card(name, {key: fields[key][name] for key in fields}) for name in ids)
        return list(filter(None, found))

    def _card(self, name: str, fields: dict[str, Any]) -> Card | None:
        held, at = self.model.held.get(name), self.pool.place(name)
        if at is not None:
            fields |= {"key": self.pool.keys[at], "source": self.pool.sources[at], "in_pool": True}
        elif held:
            fields |= {"key": held.key, "source": held.source}
        else:
            return None
        item = self.item(name, verified=False)
        card = Card(id=name, label=held and held.label, at_hand=item is not None, **fields)
        if isinstance(item, str):
            card.example = item
        elif isinstance(item, dict):
            card.example = {key: _as_text(cell) for key, cell in item.items()}
        if kind := _media_in(item)[1]:
            card.media = "picture" if kind.media_type.startswith("image") else "sound"
        return card

    def item(self, name: str, verified: bool = True) -> Any:
        """The text, path, cells or vector of an example, if they are at hand.

        A learned file is looked for where it was read. It is `verified` to be what was learned.
        """
        held, at = self.model.held.get(name), self.pool.place(name)
        if at is not None or held is None:
            return None if at is None else self.pool.items[at]
        item = held.example
        if item is None and held.source and kind_of_file(held.source):
            item = Path(held.source)
        if not isinstance(item, Path):
            return item
        kind = kind_of_file(item) if os.path.isfile(item) else None
        is_same = kind and (not verified or kind.content_hash(item).hex() == held.key)
        return item if is_same else None

    def inputs(self, ids: Sequence[Any]) -> Any:
        """These examples of the pool or the model, as the `Learner` takes them."""
        names = [str(name) for name in ids]
        places = [at for at in map(self.pool.place, names) if at is not None]
        if len(places) == len(names):
            return self.pool.inputs(places)
        items = [self.item(name) for name in names]
        for name, item in zip(names, items, strict=True):
            if item is None:
                raise ValueError(f"Neither the pool nor the model has the content of {name}.")
        return items

    def guesses(self, places: Sequence[int] | np.ndarray) -> list[Prediction]:
        """The predictions for these examples of the pool."""
        if not len(places):
            return []
        # A row's vector comes through the cache, and holds only until the columns are refitted.
        has_rows = self.pool.kind == "rows"
        with self.model.lock if has_rows else nullcontext():
            inputs = self.pool.inputs(places)
            inputs = self.learner.vectors(inputs) if has_rows else inputs
            return list(self.learner.predictions(inputs, top=5, window=math.inf))

    def _to_ask(self, examples: Sequence[Any]) -> Any:
        if self.model.info is None:
            raise ValueError("The model holds no examples yet. Teach it some with /learn.")
        if all(isinstance(each, np.ndarray) and len(each) == len(examples[0]) for each in examples):
            return np.array(examples)
        return self.decoded(examples)

    def decoded(self, examples: Sequence[Any]) -> list[Any]:
        """A request's examples as values that cannot name a file.

        A `Learner` opens a str only if it comes alone, or in a list for a model of pictures or
        sounds. Here it always gets a list, and in that case bytes.
        """
        kind = KINDS.get(self.kind or "")

        def decode(item: Any) -> Any:
            if isinstance(item, dict):
                return {name: _upload(cell, None) or cell for name, cell in item.items()}
            if not isinstance(item, str) or (kind and not kind.suffixes):
                return item
            if (upload := _upload(item, kind)) or not kind:
                return upload or item
            raise ValueError(
                f"Send each {kind.noun} as a data: URL in base64. No path is ever opened."
            )

        return list(map(decode, examples))

    def _change(self, method: str, arguments: dict[str, Any]) -> schemas.Change:
        with self.model.lock:  # What is decoded depends on the kind of model, which may be new.
            if arguments.get("examples"):
                arguments["examples"] = self.decoded(arguments["examples"])
            if arguments.get("dry_run"):
                return schemas.Change(**vars(getattr(self.learner, method)(**arguments)))
            return schemas.Change(**vars(self.model.change((method, arguments))[0]))


def names_in(label: Any) -> set[str]:
    """A class, or tags, as text."""
    return set(map(str, label if isinstance(label, list | tuple) else [label]))


def _upload(value: Any, wanted: InputKind | None) -> bytes | None:
    """The picture or sound in a data: URL. None for any other value."""
    if not (isinstance(value, str) and value.startswith("data:") and ";base64," in value[:200]):
        return None
    data = base64.b64decode(value.partition(";base64,")[2])
    found = kind_of(data)
    if found is None or found is not (wanted or found):
        noun = wanted.noun if wanted else "picture or sound"
        raise ValueError(f"That file is not a {noun} that can be read. Choose another.")
    return data


def _media_in(item: Any) -> tuple[Any, InputKind | None]:
    """A picture or a sound and its kind: the item itself, or the first such cell of a row."""
    for part in item.values() if isinstance(item, dict) else [item]:
        if isinstance(part, bytes | os.PathLike) and (kind := kind_of(part)):
            return part, kind
    return None, None


def _shown(item: Any) -> Media | None:
    part, kind = _media_in(item)
    return kind.show(part) if kind else None


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"
    if isinstance(cell, list | np.ndarray):
        return f"{len(cell):,} values"
    return "" if cell is None or isinstance(cell, bytes) else str(cell)
