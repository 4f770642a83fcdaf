"""Decide which held example, if any, each given example is."""

import os
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gram_mlx._data.readers.examples import own_id
from gram_mlx._engine.features.rows import Batch, objects
from gram_mlx._engine.sums.ids import is_made
from gram_mlx._learner.example_index import ExampleIndex, contents
from gram_mlx._system.wording import first_of

UNPAIRED = -1
#: What an example keeps if it is given again without it.
INHERITED = ("ids", "sources", "keys", "picks", "inputs", "lengths")


class Facts(NamedTuple):
    """What is known of an example besides its content."""

    id: str | None
    source: str | None
    label: Any


#: Says whether an example may be paired in one round.
Test = Callable[[Facts], bool]


def _any(_: Facts) -> bool:
    return True


class Pairing:
    """Pairs given examples with held ones of the same content, in rounds. None is paired twice."""

    def __init__(self, held: Batch, given: Batch) -> None:
        self.held, self.given = held, given
        #: For each given example, its place in `held`.
        self.partners = np.full(len(given), UNPAIRED)
        self._is_free = np.ones(len(held), bool)
        self._contents = contents(held, given)

    def pair(
        self,
        by: Callable[[Facts], Hashable],
        given: Test = _any,
        held: Test = _any,
        unless_ambiguous: bool = False,
    ) -> None:
        """Pair, in order, those that pass the tests and agree in their content and in `by`.

        It is ambiguous which held copies are meant if there are more of them than were given.
        """
        if not (self._is_free.any() and UNPAIRED in self.partners):
            return
        free: dict[Hashable, deque[int]] = {}
        for at, mark in _marks(self.held, self._contents[0], self._is_free, held, by):
            free.setdefault(mark, deque()).append(at)
        wanted = _marks(self.given, self._contents[1], self.partners == UNPAIRED, given, by)
        if unless_ambiguous:
            counts = Counter(mark for _, mark in wanted)
            free = {mark: places for mark, places in free.items() if len(places) <= counts[mark]}
        for at, mark in wanted:
            if free.get(mark):
                self.partners[at] = place = free[mark].popleft()
                self._is_free[place] = False

    def pair_by_id(self) -> None:
        self.pair(lambda each: each.id, given=lambda each: each.id is not None)

    def is_paired(self) -> np.ndarray:
        is_paired: np.ndarray = self.partners != UNPAIRED
        return is_paired

    def unpaired_held(self) -> Batch:
        return self.held[self._is_free]

    def pairs(self) -> tuple[Batch, Batch]:
        """The paired examples as they are held, and as they are to be from now on."""
        is_paired = self.is_paired()
        old, new = self.held[self.partners[is_paired]], self.given[is_paired]
        # An id that is now given to another example is not inherited.
        in_use = set(self.given.ids)
        before = replace(old, ids=objects(None if name in in_use else name for name in old.ids))
        for name in INHERITED:
            values = zip(getattr(new, name), getattr(before, name), strict=True)
            setattr(new, name, objects(b if a is None else a for a, b in values))
        return old, new


def match(index: ExampleIndex, given: Batch, claimed: Counter[Any] | None = None) -> Pairing:
    """Pair as `learn` does. An id that is held with other content is an error.

    `claimed` counts the copies in the sums that earlier batches have accounted for.
    """
    pairing = Pairing(index.copies(given, claimed), given)
    pairing.pair_by_id()
    strangers = given.ids[~pairing.is_paired()]
    if clashes := index.take(index.kept.find("ids", strangers)).ids.tolist():
        raise ValueError(
            f"Nothing was learned: the model holds other content under the id {first_of(clashes)}. "
            "To replace what it holds, `forget` those ids first, or `sync` with all the data. To "
            "keep both, give the new examples other ids."
        )
    # One file may have several paths.
    pairing.pair(lambda each: _inode(each.id), _is_on_disk, _is_on_disk)
    # Equal examples under two ids of the user's are two examples. So beyond that, one example can
    # only be a file that has moved, or have no id of the user's on one side.
    rounds: list[tuple[Test, Test]] = [
        (_is_file, lambda held: _is_file(held) and not _is_on_disk(held)),
        (lambda new: new.id is not None, lambda held: held.id is None or not own_id(held.id)),
        (lambda new: new.id is not None and not is_made(new.id), _has_made_id),
        (lambda new: new.id is None, _any),
    ]
    for tests in rounds:
        pairing.pair(lambda each: each.label, *tests)
    for tests in rounds:
        pairing.pair(lambda _: None, *tests, unless_ambiguous=True)
    return pairing


def as_held(index: ExampleIndex, given: Batch) -> Batch:
    """Those of `given` that the model holds under their labels, once each, with its ids."""
    pairing = Pairing(index.copies(given), given)
    pairing.pair(lambda each: (each.id, each.label))
    pairing.pair(lambda each: each.label)
    old, new = pairing.pairs()
    return replace(new, ids=objects(a or b for a, b in zip(old.ids, new.ids, strict=True)))


def without_repeats(given: Batch) -> tuple[Batch, np.ndarray]:
    """`given` with each id once, and each example's place in that. Repeats must be equal."""
    firsts: dict[str | int, int] = {}
    names = (at if name is None else name for at, name in enumerate(given.ids))
    first = np.array([firsts.setdefault(name, at) for at, name in enumerate(names)], np.intp)
    if len(firsts) == len(given):
        return given, first
    marks = list(zip(contents(given, given)[0], given.labels, strict=True))
    if shared := {given.ids[at]: None for at, own in enumerate(first) if marks[at] != marks[own]}:
        raise ValueError(
            f"Nothing was changed: the id {first_of(list(shared))} is given to examples that "
            "differ in content or label. Give each an id of its own, or give no ids."
        )
    once, places = np.unique(first, return_inverse=True)
    return given[once], places


def are_moved_or_renamed(old: Batch, new: Batch) -> np.ndarray:
    """The pairs that `learn` changes. An example that is only in the sums has no id to change."""
    is_kept = np.array([name is not None for name in old.ids], bool)
    changes: np.ndarray = (old.labels != new.labels) | (is_kept & (old.ids != new.ids))
    return changes


def differ(old: Batch, new: Batch) -> np.ndarray:
    """For each pair, whether anything that the model keeps of it changes."""
    changes = [getattr(old, name) != getattr(new, name) for name in ("labels", *INHERITED)]
    return np.asarray(np.any([*changes, old.rows.hashes() != new.rows.hashes()], axis=0))


def _marks(
    batch: Batch,
    content: Sequence[Hashable],
    is_free: np.ndarray,
    test: Test,
    by: Callable[[Facts], Hashable],
) -> list[tuple[int, Hashable]]:
    places = np.flatnonzero(is_free)
    facts = map(Facts, batch.ids[places], batch.sources[places], batch.labels[places])
    found = zip(places.tolist(), facts, strict=True)
    return [(at, (content[at], by(each))) for at, each in found if test(each)]


def _is_file(example: Facts) -> bool:
    """Whether its id is its path."""
    return example.id is not None and example.id == example.source and bool(own_id(example.id))


def _is_on_disk(example: Facts) -> bool:
    return _is_file(example) and _inode(example.id) is not None


def _has_made_id(example: Facts) -> bool:
    return example.id is not None and is_made(example.id)


def _inode(path: str | None) -> tuple[int, int] | None:
    try:
        found = os.stat(path or "")
    except (OSError, ValueError):
        return None
    return found.st_dev, found.st_ino
