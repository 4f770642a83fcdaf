"""The matrix to factorise, S = G + alpha I - ss' / m, held as the exact integer products G.

G is Z'Z in the primal and ZZ' in the dual. Either has one huge eigenvalue, which comes from the
mean of the features. The last term takes it out, and so a float32 factor is close to the true one.
"""

from dataclasses import dataclass

import numpy as np

from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.solve import skinny_matmul as skinny
from gram_mlx._engine.solve.cholesky import PANEL_ROWS
from gram_mlx._system.cores import for_each, workers

#: This much of a panel is converted to float64 at a time, so that it is used from the cache.
_TILE_COLUMNS = 2048


@dataclass(frozen=True, eq=False)
class CentredGram:
    #: The panels of the integer triangle, and what one step of a feature is worth.
    integers: list[np.ndarray]
    unit: float
    alpha: float
    sums: np.ndarray  # s
    mass: float  # m

    def __len__(self) -> int:
        return len(self.sums)

    def panels(self, dtype: type, first_row: int = 0) -> list[np.ndarray]:
        """S from `first_row` on, as `Cholesky` takes it. Only the result is rounded to `dtype`."""
        groups: list[list[np.ndarray]] = []
        for integers in self.integers:
            if integers.shape[1] > first_row:
                if not groups or sum(map(len, groups[-1])) + len(integers) > PANEL_ROWS:
                    groups.append([])
                groups[-1].append(integers)
        shapes = [(sum(map(len, parts)), parts[-1].shape[1]) for parts in groups]
        panels: list[np.ndarray] = [np.zeros(shape, dtype, order="F") for shape in shapes]
        sums = self.sums

        def fill(task: tuple[list[np.ndarray], np.ndarray]) -> None:
            parts, panel = task
            top = panel.shape[1] - len(panel)
            for integers in parts:
                start, end = integers.shape[1] - len(integers), integers.shape[1]
                out = panel[start - top : end - top, :end]
                skinny.centre(integers, self.unit**2, sums[start:end] / self.mass, sums[:end], out)
            panel[np.arange(len(panel)), np.arange(top, panel.shape[1])] += self.alpha

        for_each(fill, list(zip(groups, panels, strict=True))[::-1])
        return panels

    def times(self, rows: np.ndarray) -> np.ndarray:
        """`rows @ S`, in float64."""
        columns = skinny.as_columns(rows, np.float64)
        is_skinny = columns.shape[1] <= skinny.COLUMNS
        products = (self._times_few if is_skinny else self._times_many)(columns).T[: len(rows)]
        centring = np.outer(np.einsum("ij,j->i", rows, self.sums) / self.mass, self.sums)
        return products * self.unit**2 - centring + self.alpha * rows

    def _times_few(self, columns: np.ndarray) -> np.ndarray:
        parts = np.zeros((min(workers(), len(self.integers)), *columns.shape))

        def multiply(worker: int) -> None:
            # Panels grow in length. Dealt out in the order 0, 1, 1, 0, they load the workers alike.
            turn = 2 * len(parts)
            for panel in self.integers[worker::turn] + self.integers[turn - 1 - worker :: turn]:
                start, stop = panel.shape[1] - len(panel), panel.shape[1]
                skinny.add_product(parts[worker, start:stop], panel, columns[:stop])
                skinny.add_product(parts[worker, :start], panel[:, :start].T, columns[start:stop])

        for_each(multiply, range(len(parts)))
        return parts.sum(axis=0)

    def _times_many(self, columns: np.ndarray) -> np.ndarray:
        """On BLAS's threads, which are still awake from the factor's solve."""
        products = np.zeros(columns.shape)
        scratch = np.empty((max(map(len, self.integers)), min(len(self), _TILE_COLUMNS)))
        for panel in self.integers:
            start, stop = panel.shape[1] - len(panel), panel.shape[1]
            for part in slices(stop, _TILE_COLUMNS):
                tile = scratch[: len(panel), : panel[:, part].shape[1]]
                tile[...] = panel[:, part]
                products[start:stop] += tile @ columns[:stop][part]
                mirrored = products[:start][part]
                mirrored += tile[:, : len(mirrored)].T @ columns[start:stop]
        return products
