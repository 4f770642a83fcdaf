"""The matrix to factorise, S = G + alpha I - ss' / m, held as the exact integer products G.

G is Z'Z in the primal and ZZ' in the dual. Either has one huge eigenvalue, which comes from the
mean of the features. The last term takes it out, and so a float32 factor is close to the true one.
"""

from dataclasses import dataclass

import numpy as np

from gram_mlx._engine.features.arrays import on_cache_line
from gram_mlx._engine.solve import skinny_matmul as skinny
from gram_mlx._system.cores import for_each, workers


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
        integers = [panel for panel in self.integers if panel.shape[1] > first_row]
        panels: list[np.ndarray] = [np.empty(panel.shape, dtype, order="F") for panel in integers]

        def fill(number: int) -> None:
            panel, sums = panels[number], self.sums[: panels[number].shape[1]]
            start = len(sums) - len(panel)
            skinny.centre(integers[number], self.unit**2, sums[start:] / self.mass, sums, panel)
            panel[np.arange(len(panel)), np.arange(start, len(sums))] += self.alpha

        for_each(fill, range(len(panels))[::-1])
        return panels

    def times(self, rows: np.ndarray) -> np.ndarray:
        """`rows @ S`, in float64."""
        columns = skinny.as_columns(rows, np.float64)
        parts = [on_cache_line(columns.shape, float) for _ in self.integers[: workers()]]

        def multiply(worker: int) -> None:
            # Panels grow in length. Dealt out in the order 0, 1, 1, 0, they load the workers alike.
            turn, panels = 2 * len(parts), self.integers[::-1]
            for panel in panels[worker::turn] + panels[turn - 1 - worker :: turn]:
                start, stop = panel.shape[1] - len(panel), panel.shape[1]
                out = parts[worker]
                skinny.add_product(out[start:stop], panel, columns[:stop])
                skinny.add_product(out[:start], panel[:, :start].T, columns[start:stop])

        for_each(multiply, range(len(parts)))
        products = sum(parts[1:], parts[0]).T[: len(rows)]
        centring = np.outer(self.sums, np.einsum("ij,j->i", rows, self.sums) / self.mass).T
        return products * self.unit**2 - centring + self.alpha * rows
