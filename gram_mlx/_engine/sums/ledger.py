"""Which rows a model holds: a count for each group and, if tracked, a hash for each row."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rows import Batch, Rows, objects
from gram_mlx._engine.sums.descriptions import Descriptions
from gram_mlx._engine.sums.task import Group, Task

_NO_HASHES = np.empty(0, np.uint64)
#: Changes gather apart until there are this many, so a small one never copies a large group.
_RECENT_HASHES = 4096
#: Past this many groups, one index of all their hashes is quicker than asking each group.
_FEW_GROUPS = 1024


@dataclass(frozen=True, eq=False)
class Members:
    """The rows of one group. Their hashes are the multiset older + added - removed, each sorted."""

    count: int
    older: np.ndarray
    added: np.ndarray
    removed: np.ndarray

    @classmethod
    def of(cls, count: int, hashes: np.ndarray | None = None) -> "Members":
        older = _NO_HASHES if hashes is None else np.sort(hashes)
        return cls(count, older, _NO_HASHES, _NO_HASHES)

    def hashes(self) -> np.ndarray:
        held, removed = _merged(self.older, self.added), self.removed
        if not len(removed):
            return held
        return np.delete(held, held.searchsorted(removed) + _repeat_numbers(removed))

    def copies(self, hashes: np.ndarray) -> np.ndarray:
        """How many times each of `hashes` is held."""
        older, added, removed = (
            run.searchsorted(hashes, "right") - run.searchsorted(hashes)
            for run in (self.older, self.added, self.removed)
        )
        return older + added - removed

    def plus(self, other: "Members") -> "Members":
        added = _merged(self.added, other.hashes())
        return Members(self.count + other.count, self.older, added, self.removed)._compacted()

    def minus(self, hashes: np.ndarray) -> "Members":
        removed = _merged(self.removed, hashes)
        return Members(self.count - len(hashes), self.older, self.added, removed)._compacted()

    def _compacted(self) -> "Members":
        if len(self.added) + len(self.removed) < _RECENT_HASHES:
            return self
        return Members(self.count, self.hashes(), _NO_HASHES, _NO_HASHES)


_NOBODY = Members.of(0)


@dataclass(frozen=True, eq=False)
class Ledger:
    """Immutable: each change returns a new ledger. A group with no rows has no entry."""

    task: Task
    tracked: bool
    groups: dict[Group, Members] = field(default_factory=dict)
    #: Tags that have a column in the readout even while no row has them, as a 0/1 matrix asks.
    declared: frozenset[Label] = frozenset()
    #: The rows in all, and behind each column. A tagger may have nearly as many groups as rows, so
    #: these are updated and not counted again.
    _rows: int = 0
    _columns: Counter[Label] = field(default_factory=Counter)
    #: They are in no count, but each gives its class or tag a column.
    descriptions: Descriptions = field(default_factory=Descriptions)

    def with_groups(self, groups: dict[Group, Members]) -> "Ledger":
        """A ledger like this one that holds `groups` alone."""
        sizes = {group: members.count for group, members in groups.items()}
        columns = Counter(self.task.counts(sizes))
        return Ledger(self.task, self.tracked, groups, frozenset(), sum(sizes.values()), columns)

    def rows(self) -> int:
        return self._rows

    def group_counts(self) -> dict[Group, int]:
        return {group: self.groups[group].count for group in sorted(self.groups)}

    def counts(self) -> dict[Label, int]:
        """The rows behind each column of the readout, in its order."""
        return dict(self._counts)

    @cached_property
    def _counts(self) -> dict[Label, int]:
        labels = {*self._columns, *self.declared, *self.descriptions.labels}
        return {label: self._columns[label] for label in sorted(labels)}

    def of_batch(self, batch: Batch) -> "Ledger":
        """A ledger like this one that holds `batch` alone."""
        hashes = self.task.hashes(batch) if self.tracked else None
        groups = {
            group: Members.of(len(rows), None if hashes is None else hashes[rows])
            for group, rows in self.task.groups(batch.labels).items()
        }
        return self.with_groups(groups)

    def plus(self, other: "Ledger") -> "Ledger":
        self.require_alike(
            [*other.groups, *((tag,) for tag in other.declared), *other._described()]
        )
        groups = dict(self.groups)
        for group, members in other.groups.items():
            groups[group] = groups[group].plus(members) if group in groups else members
        declared, columns = self.declared | other.declared, self._columns + other._columns
        rows, descriptions = self._rows + other._rows, self.descriptions.plus(other.descriptions)
        return Ledger(self.task, self.tracked, groups, declared, rows, columns, descriptions)

    def minus(self, batch: Batch) -> "Ledger":
        """Raises unless every row of `batch` is held, as many times as the batch has it."""
        if not len(batch):
            return self
        left, hashes = self.copies(batch, "forget"), self.task.hashes(batch)
        positions = self.task.groups(batch.labels)
        for rows in positions.values():
            left[rows] -= _repeat_numbers(hashes[rows])
        if (left < 1).any():
            raise ValueError(self._why_not_held(batch, np.flatnonzero(left < 1)))
        groups = dict(self.groups)
        for group, rows in positions.items():
            groups[group] = groups[group].minus(hashes[rows])
            if not groups[group].count:
                del groups[group]
        gone = Counter(self.task.counts({group: len(rows) for group, rows in positions.items()}))
        return replace(
            self, groups=groups, _rows=self._rows - len(batch), _columns=self._columns - gone
        )

    def renamed(self, new_name: Callable[[Label], Label | None]) -> "Ledger":
        groups: dict[Group, Members] = {}
        for old, members in self.groups.items():
            new = self.task.renamed(old, new_name)
            groups[new] = groups[new].plus(members) if new in groups else members
        declared = frozenset(new for new in map(new_name, self.declared) if new is not None)
        descriptions = self.descriptions.renamed(new_name)
        return replace(self.with_groups(groups), declared=declared, descriptions=descriptions)

    def copies(self, batch: Batch, purpose: str = "has_learned") -> np.ndarray:
        """For each row, how many times it is held with that label."""
        self._require_hashes(purpose)
        positions, hashes = self.task.groups(batch.labels), self.task.hashes(batch)
        self.require_alike(positions)
        copies = np.empty(len(batch), np.int64)
        for group, rows in positions.items():
            copies[rows] = self.groups.get(group, _NOBODY).copies(hashes[rows])
        return copies

    def holders(self, rows: Rows) -> dict[int, dict[Group, int]]:
        """For the hash of each of `rows` that is held, its number of copies in each group.

        A regressor's hashes take in the targets, so this finds none of its rows.
        """
        self._require_hashes("has_learned")
        hashes = np.unique(rows.hashes())
        holders: dict[int, dict[Group, int]] = {}
        for group, wanted in self._candidates(hashes):
            copies = self.groups[group].copies(wanted)
            held = copies.nonzero()
            for digest, number in zip(wanted[held].tolist(), copies[held].tolist(), strict=True):
                holders.setdefault(digest, {})[group] = number
        return holders

    def shared_rows(self, other: "Ledger") -> int:
        """How many of the other ledger's rows this one holds under the same label."""
        return sum(
            int(np.count_nonzero(self.groups[group].copies(members.hashes())))
            for group, members in other.groups.items()
            if group in self.groups
        )

    def require_alike(self, groups: Collection[Group]) -> None:
        known = [tuple(self.declared)] if self.declared else self._described() or self.groups
        self.task.require_alike(groups, known)

    def _described(self) -> list[Group]:
        """One described class or tag, if there are any, to show the type of them all."""
        return [self.task.label_of(label) for label, _ in self.descriptions.pairs[:1]]

    def _candidates(self, hashes: np.ndarray) -> Iterable[tuple[Group, np.ndarray]]:
        """Groups, each with those of `hashes` that it may hold."""
        if len(self.groups) <= _FEW_GROUPS:
            return ((group, hashes) for group in self.groups)
        ordered, owners = self._all_hashes
        starts, stops = ordered.searchsorted(hashes), ordered.searchsorted(hashes, "right")
        return (
            (group, hashes[at : at + 1])
            for at in np.flatnonzero(stops > starts).tolist()
            for group in dict.fromkeys(owners[starts[at] : stops[at]])
        )

    @cached_property
    def _all_hashes(self) -> tuple[np.ndarray, np.ndarray]:
        """Every row's hash in ascending order, and its group."""
        hashes = np.concatenate([members.hashes() for members in self.groups.values()])
        sizes, order = [members.count for members in self.groups.values()], np.argsort(hashes)
        return hashes[order], np.repeat(objects(self.groups), sizes)[order]

    def _require_hashes(self, purpose: str) -> None:
        if not self.tracked:
            raise ValueError(
                f"{purpose} needs the row hashes, which a model with track_rows=False does not "
                "keep. Fit a model with track_rows=True."
            )

    def _why_not_held(self, batch: Batch, rows: np.ndarray) -> str:
        shown, reasons = batch[rows[:5]], []
        holders, hashes = self.holders(shown.rows), shown.rows.hashes().tolist()
        facts = zip(rows, shown.labels, self.copies(shown), hashes, strict=False)
        for row, label, copies, digest in facts:
            owners = list(holders.get(digest, ()))
            if copies:
                reason = "is given more times than it was learned"
            elif owners:
                reason = f"was learned under another label, {owners[0]!r}, not {label!r}"
            else:  # A forgotten row leaves no trace, so these two cannot be told apart.
                reason = "was never learned, or is already forgotten"
            reasons.append(f"row {row} {reason}")
        more = f"; and {len(rows) - len(reasons):,} more" if len(rows) > len(reasons) else ""
        return (
            f"Nothing was forgotten: {'; '.join(reasons)}{more}. Pass the very vectors and labels "
            "that were learned; has_learned(X, y) picks them out."
        )


def _merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if not len(second):
        return first
    # The stable sort finds the two runs, and merges them in linear time.
    return np.sort(np.concatenate([first, second]), kind="stable")


def _repeat_numbers(hashes: np.ndarray) -> np.ndarray:
    """0 for the first appearance of each value, 1 for its second, and so on."""
    order = np.argsort(hashes, kind="stable")
    ordered = hashes[order]
    numbers = np.empty(len(hashes), np.int64)
    numbers[order] = np.arange(len(hashes)) - ordered.searchsorted(ordered)
    return numbers
