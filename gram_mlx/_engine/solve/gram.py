"""The matrix to factorise, S = G + alpha I - ss' / m, held as the exact integer products G.

G is Z'Z in the primal and ZZ' in the dual. Either has one huge eigenvalue, which comes from the
mean of the features. The last term takes it out, and so a float32 factor is close to the true one.
"""

from dataclasses import dataclass

import numpy as np

from gram_mlx._engine.features.arrays import on_cache_line
from gram_mlx._engine.solve import skinny_matmul as skinny
from gram_mlx._system.cores import for_each, shares, workers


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
        products = on_cache_line(columns.shape, float)

        def multiply(share: slice) -> None:
            """These rows of G lie partly in their own panels, and mirrored in those below."""
            for panel in self.integers:
                start, stop = panel.shape[1] - len(panel), panel.shape[1]
                top, bottom = max(share.start, start), min(share.stop, stop)
                if top < bottom:
                    own = panel[top - start : bottom - start]
                    skinny.add_product(products[top:bottom], own, columns[:stop])
                if share.start < start:
                    above = slice(share.start, min(share.stop, start))
                    skinny.add_product(products[above], panel[:, above].T, columns[start:stop])

        for_each(multiply, shares(len(self), workers()))
        centring = np.outer(self.sums, np.einsum("ij,j->i", rows, self.sums) / self.mass).T
        return products.T[: len(rows)] * self.unit**2 - centring + self.alpha * rows
