"""The lower triangle of the Gram matrix, as integer panels that can be rolled back.

There is no room for a second copy, so a change replaces a few panels at a time. Every change is a
numbered term in a journal, and each panel is held with the number of the last term it has
received. The owner commits by recording a number; `roll_back` takes back every term past it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.rows import Rows
from gram_mlx._engine.kernels.base import Addend, Cut, Kernel, Panel, bottom_up, on_host
from gram_mlx._engine.kernels.blas import BlasKernel
from gram_mlx._system.limits import BLOCK_ROWS, INT32_ROWS, PANEL_ROWS

#: Reads a triangle's panels, of any height, from the top down.
PanelReader = Callable[[], Iterable[np.ndarray]]


def cuts(size: int, height: int) -> list[Cut]:
    return [(start, min(start + height, size)) for start in range(0, size, height)]


def dtype_for(rows: int) -> np.dtype:
    """The narrowest type in which the sums of this many rows cannot overflow."""
    return np.dtype(np.int32 if rows <= INT32_ROWS else np.int64)


def recut(panels: Iterable[np.ndarray], wanted: Sequence[Cut]) -> Iterator[np.ndarray]:
    """The same triangle in other panels. Those that are cut alike are not copied."""
    source = iter(panels)
    held: list[np.ndarray] = []
    for start, stop in wanted:
        held = [panel for panel in held if panel.shape[1] > start]
        while not held or held[-1].shape[1] < stop:
            held.append(next(source))
        if held[0].shape == (stop - start, stop):
            yield held[0]
            continue
        new = np.zeros((stop - start, stop), held[0].dtype)
        for panel in held:
            top, bottom = panel.shape[1] - len(panel), min(panel.shape[1], stop)
            first = max(top, start)
            new[first - start : bottom - start, :bottom] = panel[
                first - top : bottom - top, :bottom
            ]
        square = new[:, start:]
        square[...] = np.tril(square) + np.tril(square, -1).T
        yield new


@dataclass(frozen=True)
class _Term:
    sign: int
    #: Builds the addend again, on the host. The journal cannot afford to keep its features.
    rebuild: Callable[[], Addend]


@dataclass(frozen=True)
class _OtherPanels:
    others: dict[Cut, np.ndarray]

    def added_to(
        self, panels: dict[Cut, Panel], sign: int, dtype: np.dtype
    ) -> Iterator[tuple[Cut, Panel]]:
        combine = np.add if sign > 0 else np.subtract
        for cut in bottom_up(panels):
            yield cut, combine(on_host(panels.pop(cut), cut), self.others[cut], dtype=dtype)


class Triangle:
    def __init__(self, size: int, read: PanelReader | None = None) -> None:
        """A triangle of zeros, or the one that `read` gives when it is first needed."""
        self._read = read
        self._panels: dict[Cut, tuple[Panel, int]] = dict.fromkeys(
            cuts(size, PANEL_ROWS), (None, 0)
        )
        self._journal: dict[int, _Term] = {}
        self._dtype = dtype_for(0)

    def roll_back(self, committed: int) -> None:
        """Bring every panel to term `committed`. If this is interrupted, it can be run again."""
        if self._read:
            wanted = list(self._panels)
            for cut, panel in zip(wanted, recut(self._read(), wanted), strict=True):
                self._panels[cut] = (panel, 0)
                self._dtype = np.promote_types(self._dtype, panel.dtype)
            self._read = None
        for number in sorted(self._journal, reverse=True):
            if number > committed and any(at == number for _, at in self._panels.values()):
                # On the host, since the device may be what failed. The integers are the same.
                term = self._journal[number]
                self._step(term.rebuild(), -term.sign, number, number - 1)
            del self._journal[number]

    def make_room(self, rows: int) -> None:
        """Call this before the triangle comes to hold `rows` rows. It never narrows again."""
        self._dtype = np.promote_types(self._dtype, dtype_for(rows))

    def add_rows(
        self,
        position: int,
        feature_map: FeatureMap,
        rows: Rows,
        chosen: np.ndarray,
        targets: np.ndarray,
        sign: int,
        kernel: Kernel,
    ) -> tuple[int, np.ndarray]:
        """Add sign * Z'Z of the `chosen` rows after term `position`: the last term, and T'Z."""

        def rebuild(part: slice) -> Addend:
            return BlasKernel().block(feature_map, rows[chosen[part]])

        block = kernel.block(feature_map, rows[chosen])
        # A kernel's block may be longer than the host can take back at once.
        parts = slices(len(chosen), BLOCK_ROWS)
        for number, part in enumerate(parts, position + 1):
            self._journal[number] = _Term(sign, partial(rebuild, part))
        self._step(block, sign, position, position + len(parts))
        return position + len(parts), block.sums(targets)

    def add_panels(self, position: int, panels: Iterable[np.ndarray]) -> int:
        """Add another triangle after term `position`, and return the number of that term."""
        wanted = list(self._panels)
        other = _OtherPanels(dict(zip(wanted, recut(panels, wanted), strict=True)))
        self._journal[position + 1] = _Term(1, lambda: other)
        self._step(other, 1, position, position + 1)
        return position + 1

    def on_host(self) -> list[np.ndarray]:
        """The panels as NumPy arrays, for reading only."""
        return [on_host(panel, cut) for cut, (panel, _) in self._panels.items()]

    def _step(self, addend: Addend, sign: int, before: int, after: int) -> None:
        due = {cut: panel for cut, (panel, number) in self._panels.items() if number == before}
        for cut, panel in addend.added_to(due, sign, self._dtype):
            self._panels[cut] = (panel, after)
