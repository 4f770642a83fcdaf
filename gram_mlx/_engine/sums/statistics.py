"""The integer sums Z'Z and Y'Z: add, subtract, merge and rename, each all or nothing.

Everything but the triangle lives in one immutable `_State`. An operation builds the next state
on the side, and commits it with a single assignment. Until then the triangle's new terms do not
count, and the next operation takes them back.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gram_mlx._engine import kernels
from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.rows import Batch
from gram_mlx._engine.sums import ids, renaming
from gram_mlx._engine.sums.ledger import Ledger
from gram_mlx._engine.sums.row_buffer import RowBuffer, paired, same_label, same_row
from gram_mlx._engine.sums.totals import Totals
from gram_mlx._engine.sums.triangle import PanelReader, Triangle


class _State(NamedTuple):
    totals: Totals
    #: The last of the triangle's terms that counts.
    position: int = 0
    #: Reads the kept examples, while they are still in a file.
    read_kept: Callable[[], Batch] | None = None


class Statistics:
    def __init__(
        self,
        feature_map: FeatureMap,
        totals: Totals,
        read_panels: PanelReader | None = None,
        read_kept: Callable[[], Batch] | None = None,
    ) -> None:
        """Without `read_panels` nothing is summed yet, and the examples that are read wait."""
        self._feature_map = feature_map
        self._triangle = Triangle(feature_map.size, read_panels)
        self._state = _State(totals, 0, cache(read_kept) if read_kept else None)

    @property
    def ledger(self) -> Ledger:
        return self._state.totals.ledger

    def totals(self) -> Totals:
        """All but the triangle, which this neither reads nor computes."""
        totals, position, read_kept = self._state
        if read_kept:
            kept = RowBuffer().plus(read_kept())
            totals = replace(totals, kept=kept, waiting=RowBuffer() if totals.total[-1] else kept)
            self._state = _State(totals, position)
        return totals

    def kept_now(self) -> Callable[[], RowBuffer]:
        """A function that gives the examples of this moment. Only calling it reads a file."""
        kept, read_kept = self._state.totals.kept, self._state.read_kept
        return lambda: RowBuffer().plus(read_kept()) if read_kept else kept

    def panels(self) -> list[np.ndarray]:
        """The triangle that goes with `totals`, as NumPy arrays."""
        self.prepare()
        return self._triangle.on_host()

    def prepare(self) -> None:
        """Read what is still in a file, and take back what was never committed."""
        self.totals()
        self._triangle.roll_back(self._state.position)

    def flush(self, backend: str) -> Totals:
        """Bring the sums and the triangle up to date with the ledger."""
        self._commit(
            backend, lambda: self._flushed(self._subtracted(self._state, backend), backend)
        )
        return self.totals()

    def update(
        self,
        remove: Batch,
        add: Batch,
        ledger: Ledger,
        keep: bool,
        backend: str,
        all_kept: Batch | None = None,
    ) -> None:
        """Take out rows and put in others. `ledger` is that of the result, and vouches for them."""
        totals = self.totals()
        if all_kept is not None:
            kept = RowBuffer().plus(all_kept)
        else:
            kept = ids.plus(totals.kept.minus(remove)[0], [add]) if keep else RowBuffer()
        in_remove, in_add = paired(remove, add, same_label)
        remove, add = remove.without(in_remove), add.without(in_add)
        waiting, remove = totals.waiting.minus(remove)
        waiting, leaving = waiting.plus(add), totals.leaving.plus(remove)
        totals = replace(totals, ledger=ledger, kept=kept, waiting=waiting, leaving=leaving)
        self._commit(backend, lambda: self._due(_State(totals, self._state.position), backend))

    def merge(self, other: Totals, panels: list[np.ndarray], backend: str) -> None:
        def merged() -> _State:
            totals, position = self.totals().plus(other), self._state.position
            if other.total[-1]:
                self._triangle.make_room(max(totals.ledger.rows(), int(totals.total[-1])))
                position = self._triangle.add_panels(position, panels)
            return self._due(_State(totals, position), backend)

        self._commit(backend, merged)

    def rename(self, names: renaming.Names, backend: str) -> None:
        if self.totals().leaving:  # Their classes may be gone, and so have no new name.
            self._commit(backend, lambda: self._subtracted(self._state, backend))
        totals = self.totals()
        if doubles := renaming.overlaps(totals.ledger, names):
            totals = self._counted_once(totals, doubles, backend)
        self._state = _State(renaming.renamed(totals, names), self._state.position)

    def replace_kept(self, kept: RowBuffer) -> None:
        self._state = _State(replace(self.totals(), kept=kept), self._state.position)

    def _commit(self, backend: str, next_state: Callable[[], _State]) -> None:
        def attempt() -> _State:
            self.prepare()
            return next_state()

        self._state = kernels.with_fallback(backend, attempt)
        self.prepare()  # Empties the journal, which holds the rows.

    def _due(self, state: _State, backend: str) -> _State:
        """`state` with as many rows in the triangle as it pays to put there.

        A pass over the triangle costs much the same for one row as for hundreds, so rows wait for
        a full block, whether they come or go. While there are no more than R in all, the dual
        solve needs no triangle.
        """
        totals = state.totals
        if not totals.total[-1] and len(totals.waiting) <= self._feature_map.size:
            return state
        block_rows = kernels.select(backend).block_rows
        if max(len(totals.waiting), len(totals.leaving)) < block_rows:
            return state
        state = self._subtracted(state, backend)
        return self._flushed(state, backend, len(state.totals.waiting) % block_rows)

    def _subtracted(self, state: _State, backend: str) -> _State:
        """`state` with its leaving rows taken out of the sums."""
        totals = state.totals
        if not totals.leaving:
            return state
        leaving, waiting = totals.leaving.joined(), totals.waiting
        if waiting:
            # A row that only changes its label leaves the triangle as it is.
            back = waiting.take(waiting.find("hashes", leaving.rows.hashes()))
            in_back, in_leaving = paired(back, leaving, same_row)
            totals = self._retargeted(totals, leaving[in_leaving], back[in_back], backend)
            leaving, waiting = leaving.without(in_leaving), waiting.minus(back[in_back])[0]
        totals = replace(totals, waiting=waiting, leaving=RowBuffer())
        return self._summed(_State(totals, state.position), leaving, -1, backend)

    def _flushed(self, state: _State, backend: str, keep: int = 0) -> _State:
        """`state` with all but the last `keep` waiting rows in the sums."""
        due = len(state.totals.waiting) - keep
        if not due:
            return state
        batch = state.totals.waiting.joined()
        # Indexing by an array copies, so that the rest does not keep the whole batch alive.
        totals = replace(state.totals, waiting=RowBuffer().plus(batch[np.arange(due, len(batch))]))
        return self._summed(_State(totals, state.position), batch[:due], 1, backend)

    def _summed(self, state: _State, batch: Batch, sign: int, backend: str) -> _State:
        if not len(batch):
            return state
        totals, position, _ = state
        work = len(batch) * self._feature_map.size**2 // 2
        kernel, task = kernels.select(backend, work), totals.ledger.task
        self._triangle.make_room(max(totals.ledger.rows(), int(totals.total[-1])))
        # Taken group by group, a block holds few classes, and its sums cost little.
        order = np.concatenate(list(task.groups(batch.labels).values()))
        try:
            for part in slices(len(batch), kernel.block_rows):
                keys, targets = task.integers(batch.labels[order[part]])
                targets = np.column_stack([np.ones(len(targets), np.int8), targets])
                position, products = self._triangle.add_rows(
                    position, self._feature_map, batch.rows, order[part], targets, sign, kernel
                )
                total, *sums = sign * np.column_stack([products, targets.sum(axis=0)])
                totals = totals.plus_sums(zip(keys, sums, strict=True))
                totals = replace(totals, total=totals.total + total)
        finally:
            kernel.release()
        return _State(totals, position)

    def _retargeted(self, totals: Totals, old: Batch, new: Batch, backend: str) -> Totals:
        """`totals` with the sums of the same rows moved from their old labels to the new."""
        if not len(old):
            return totals
        kernel = kernels.select(backend)
        for part in slices(len(old), kernel.block_rows):
            block = kernel.block(self._feature_map, old.rows[part])
            for sign, batch in ((-1, old), (1, new)):
                keys, targets = totals.ledger.task.integers(batch.labels[part])
                if keys:
                    sums = np.column_stack([block.sums(targets), targets.sum(axis=0)])
                    totals = totals.plus_sums(zip(keys, sign * sums, strict=True))
        return totals

    def _counted_once(self, totals: Totals, doubles: dict[Any, Any], backend: str) -> Totals:
        """`totals` whose sums count a row with two tags that are to be joined under only one."""
        kept = totals.kept
        rows = [part[np.array([tags in doubles for tags in part.labels])] for part in kept.batches]
        affected = sum(totals.ledger.groups[tags].count for tags in doubles)
        if sum(map(len, rows)) < affected:
            raise ValueError(
                f"{affected:,} rows have two tags that would be joined, as in "
                f"{next(iter(doubles))!r:.80}, and the sums cannot count them once without the "
                "rows. Forget those rows, relabel, and learn them again; or use keep_examples=True."
            )
        _, summed = totals.waiting.minus(Batch.join(rows))
        single = summed.with_labels(doubles[tags] for tags in summed.labels)
        return self._retargeted(totals, summed, single, backend)
