"""A float64 matrix as 7-bit digits, so that a device without float64 can multiply by it."""

from dataclasses import dataclass

import numpy as np

#: 56 bits of each column's largest entry, where float64 has 53.
DIGITS = 8
#: Digits are within plus or minus 64, and 63 * 64 * 4096 is still below 2**24.
_BITS = 7


@dataclass(frozen=True, eq=False)
class Digits:
    #: (DIGITS, R, C) int8, the most significant first.
    places: np.ndarray
    #: For each column, the power of two that a unit of the first place is worth.
    exponents: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Digits":
        exponents = np.frexp(np.abs(matrix).max(axis=0))[1] - (_BITS - 1)
        rest = np.ldexp(matrix, -exponents)
        places = np.empty((DIGITS, *matrix.shape), np.int8)
        for place in places:
            place[...] = np.rint(rest)
            rest -= place
            rest *= 2**_BITS
        return cls(places, exponents)

    def combined(self, products: np.ndarray) -> np.ndarray:
        """Z @ matrix, from Z @ each place."""
        total = np.zeros(products[0].shape)
        for product in products[::-1]:
            total /= 2**_BITS
            total += product
        return np.ldexp(total, self.exponents)
