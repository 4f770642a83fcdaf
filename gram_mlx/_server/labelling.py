"""The page's routes: what to show a person, and their answers.

An answer says what the person saw, and is refused if that has changed since.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from gram_mlx import Files
from gram_mlx._data.readers.labels import spelling
from gram_mlx._learner.results import Example
from gram_mlx._learner.searching import AllLearnedError
from gram_mlx._server import schemas
from gram_mlx._server.schemas import Answer, Cards
from gram_mlx._server.served import Call
from gram_mlx._server.service import Service, names_in
from gram_mlx.encoders._images import WITH_TEXT_TOWER

#: `suggest` chooses from a fresh random sample of this size, so any pool is as quick.
_SAMPLE = 3000


class ConflictError(ValueError):
    """The model is not as the page showed it."""


class Labelling:
    def __init__(self, service: Service) -> None:
        self._service, self._model, self._pool = service, service.model, service.pool
        #: The places in the pool that `suggest` drew at random, for the audit to estimate from.
        self._is_random: dict[int, bool] = {}
        #: The class or tag that each digit key gives, in every tab and after a restart.
        self._keys: dict[str, str] = self._model.notes().get("keys", {})
        self._model.watchers.append(lambda _: self._assign_keys())
        self._assign_keys()

    def info(self) -> schemas.Info:
        """What the model holds, and how much of the pool is encoded."""
        version, info = self._model.version, self._model.info
        fields = asdict(info) if info else {"task": self._model.learner.task, "examples": 0}
        own = {
            "counts": {str(name): n for name, n in info.counts.items()} if info else {},
            "kind": self._service.kind,
            "name": self._model.path.name,
            "pool": self._pool.progress(),
        }
        return schemas.Info(**fields | own, version=version, keys=self._keys)

    def cards(self, body: schemas.Named) -> Cards:
        """Those of these examples that exist, each with its label or else the current guess."""
        return self._guessed(body.ids, self._model.version)

    def suggest(self, body: schemas.Suggest) -> Cards:
        """The examples of the pool that are most worth labelling, each with a guess."""
        version, info, pool = self._model.version, self._model.info, self._pool
        free = pool.unlabelled(without=body.exclude)
        sample = np.random.default_rng().permutation(free)[: max(_SAMPLE, 20 * body.n)].tolist()
        chosen = {}
        with suppress(AllLearnedError):
            if sample:
                found = self._service.learner.suggest(pool.inputs(sample), body.n, sample)
                chosen = {int(each.id): each.random for each in found}
        self._is_random |= chosen
        # `suggest` passes over the copies of an example, but each row of a table needs its answer.
        copies = sample if info is None or info.examples_kept == info.examples else []
        places = list(dict.fromkeys([*chosen, *copies]))[: body.n]
        return self._guessed((pool.ids[at] for at in places), version)

    def find(self, body: schemas.Find) -> Cards:
        """The pool's unlabelled examples that are most like examples, a class or a phrase."""
        version, service, pool = self._model.version, self._service, self._pool
        info, places = self._model.info, pool.unlabelled(without=body.ids or ())
        if not len(places):
            return Cards(examples=[], total=0, version=version)
        inputs = pool.inputs(places)
        if body.ids:
            like = service.inputs(body.ids)
        elif body.phrase and service.kind != "text":
            if (info.kind if info else pool.kind) != "images":  # A user's encoder might open it.
                raise ValueError(
                    f'A phrase finds only texts, and pictures with `encoder="{WITH_TEXT_TOWER}"`.'
                )
            like = Files(body.phrase, literal=True)
        else:
            given = [body.phrase] if body.phrase else body.like
            like = given and service.decoded(given)
        if not (body.ids or info):  # Vectors alone do not say which encoder made them.
            inputs = pool.read(places)
        matches = service.learner.find(inputs, like, body.label, body.n, places)
        scores = {pool.ids[int(each.id)]: each.score for each in matches}
        return self._guessed(scores, version, score=scores)

    def review(self, body: schemas.Review) -> Cards:
        """Labelled examples: those `shown` that still belong, and the next ones, up to `n` in all.

        Any change may reorder the suspects, so no offset could say where to go on.
        """
        version, service = self._model.version, self._service
        listed: dict[str, Any] = {}
        if body.what == "examples":
            listed = dict.fromkeys(reversed(service.ids_with(body.label)))
        elif len(self._model.held) > 1:
            version, audit = service.audited()
            if body.what == "copies":
                groups = enumerate(audit.duplicates)
                listed = {audit.ids[at]: n for n, group in groups for at in group}
            else:
                labels = dict(zip(audit.ids, map(str, audit.labels.tolist()), strict=True))
                listed = {
                    name: likelier
                    for name, likelier in service.suspects(audit).items()
                    if body.label in (None, labels[name]) and body.likelier in (None, str(likelier))
                }
        shown = [name for name in body.shown if name in listed]
        ids = list(dict.fromkeys([*shown, *listed]))[: max(body.n, len(shown))]
        cards = service.cards(ids, **{"group" if body.what == "copies" else "likelier": listed})
        return Cards(examples=cards, total=len(listed), version=version)

    def answer(self, body: schemas.Answers) -> schemas.Answered:
        """Label, correct or forget examples, all or none."""
        model, ids = self._model, [each.id for each in body.answers]
        if len(set(ids)) < len(ids):
            raise ValueError("An id is given twice. Give each example one label.")
        with model.lock:
            before = self._classes()
            allowed = {*before, *body.new_classes}
            for each in body.answers:
                self._require_current(each, allowed)
            answers = [each for each in body.answers if not self._is_same(each.was, each.label)]
            self._pool.answering = set(ids)
            try:
                if answers:
                    self._save(answers)
            finally:
                self._pool.answering = ()
            cards, gone = self._service.cards(ids), sorted({*before} - {*self._classes()})
            return schemas.Answered(
                examples=cards, total=len(cards), version=model.version, removed_classes=gone
            )

    def rename(self, body: schemas.Rename) -> schemas.Renamed:
        """Rename a class or tag. If another has that name, however spelt, it takes `join`."""
        with self._model.lock:
            others = [name for name in self._classes() if name != body.old]
            if body.old not in self._classes():
                raise ConflictError(f"{body.old} has been renamed or removed meanwhile.")
            same = next((name for name in others if spelling(name) == spelling(body.new)), None)
            if same is not None and not body.join:
                return schemas.Renamed(name=same, applied=False)
            if same is None and body.join:
                raise ConflictError(f"{body.new} has been renamed or removed meanwhile.")
            self._model.change(("relabel", {"mapping": {body.old: body.new}}))
            now = next((name for name in self._classes() if name not in others), same)
            return schemas.Renamed(name=now or body.new, applied=True)

    def _require_current(self, answer: Answer, classes: set[str]) -> None:
        found = self._service.cards([answer.id])
        if not found or found[0].key != answer.key:
            raise ConflictError("The example has been removed or replaced meanwhile.")
        if not self._is_same(found[0].label, answer.was):
            raise ConflictError("Its label has been changed meanwhile, elsewhere.")
        if answer.label is not None and self._service.learner.task != "numbers":
            for name in names_in(answer.label) - classes:
                raise ConflictError(f"{name} has been renamed or removed meanwhile.")

    def _is_same(self, one: Any, other: Any) -> bool:
        if one is None or other is None:
            return one is other
        if self._service.learner.task == "numbers":
            return np.ravel(one).tolist() == np.ravel(other).tolist()
        return names_in(one) == names_in(other)

    def _save(self, answers: list[Answer]) -> None:
        model, pool = self._model, self._pool
        new = [each for each in answers if each.was is None]
        steps = [self._learning(new)] if new else []
        if moved := [each for each in answers if None not in (each.was, each.label)]:
            steps.append(("correct", {"ids": _ids(moved), "labels": [a.label for a in moved]}))
        if gone := [each for each in answers if each.label is None]:
            steps.append(("forget", {"ids": _ids(gone)}))
        if model.info and not model.info.settings["keep_examples"]:
            # It knows no ids, so it forgets the examples themselves, and learns them again.
            steps = [self._learning(new + moved)] if new + moved else []
            if old := moved + gone:
                examples = [pool.items[at] for at in self._places(old)]
                labels = [each.was for each in old]
                steps.insert(0, ("forget", {"examples": examples, "labels": labels}))
        model.change(*steps)
        if model.info and not model.info.settings["keep_examples"]:
            given = [Example(a.id, a.label, None, a.key) for a in answers if a.label is not None]
            model.publish(_ids(answers), given)

    def _learning(self, answers: list[Answer]) -> Call:
        pool, places = self._pool, self._places(answers)
        return "learn", {
            "examples": [pool.items[at] for at in places],
            "labels": [each.label for each in answers],
            "ids": _ids(answers),
            "sources": [pool.sources[at] for at in places],
            "random": [self._is_random.get(at, False) for at in places],
            "roles": pool.roles,
        }

    def _places(self, answers: list[Answer]) -> list[int]:
        return [at for at in map(self._pool.place, _ids(answers)) if at is not None]

    def _guessed(self, ids: Iterable[str], version: int, **fields: dict[str, Any]) -> Cards:
        cards = self._service.cards(ids, **fields)
        free = ((each.id, self._pool.place(each.id)) for each in cards if each.label is None)
        places = {name: at for name, at in free if at is not None}
        if self._classes() or (self._model.info and self._model.info.examples):
            found = dict(zip(places, self._service.guesses([*places.values()]), strict=True))
            for card in cards:
                if guess := found.get(card.id):
                    card.guess = guess.label
                    for name in ("probability", "runner_up", "top", "unsure", "interval"):
                        setattr(card, name, getattr(guess, name))
        return Cards(examples=cards, total=len(cards), version=version)

    def _classes(self) -> list[str]:
        return list(map(str, self._model.info.counts)) if self._model.info else []

    def _assign_keys(self) -> None:
        """A class keeps its key for good. One that is named by a digit gets that key or none."""
        classes = dict.fromkeys(self._classes())
        keys = {key: name for key, name in self._keys.items() if name in classes}
        keys = {name: name for name in "0123456789" if name in classes} | keys
        # A key that has just come free goes first, so that it follows a class that is renamed.
        free = [key for key in dict.fromkeys([*self._keys, *"123456789"]) if key not in keys]
        keyless = (name for name in classes if name not in keys.values() and not name.isdigit())
        keys.update(zip(free, keyless, strict=False))
        if keys != self._keys:
            self._keys = keys
            self._model.note("keys", keys)


def _ids(answers: Iterable[Answer]) -> list[str]:
    return [each.id for each in answers]
