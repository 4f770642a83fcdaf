"""The C extension. _engine/kernels/c/module.c says what each function does."""

from numpy import ndarray

def instruction_sets() -> list[str]: ...
def pack(set: str, values: ndarray, packed: ndarray, sums: ndarray, /) -> None: ...
def multiply(
    set: str,
    left: ndarray,
    right: ndarray,
    sums: ndarray,
    out: ndarray,
    sign: int,
    diagonal: int,
    /,
) -> None: ...
def look_up(
    set: str, dots: ndarray, steps: ndarray, phases: ndarray, table: ndarray, out: ndarray, /
) -> None: ...
def project(
    set: str,
    weights: ndarray,
    directions: ndarray,
    steps: ndarray,
    phases: ndarray,
    table: ndarray,
    out: ndarray,
    /,
) -> None: ...
def add_scores(set: str, readout: ndarray, features: ndarray, out: ndarray, /) -> None: ...
def round_rows(
    set: str, values: ndarray, levels: int, directions: ndarray, lengths: ndarray, /
) -> None: ...
def centre(
    set: str, sums: ndarray, scale: float, left: ndarray, right: ndarray, out: ndarray, /
) -> None: ...
def add_skinny(
    set: str, matrix: ndarray, transposed: bool, skinny: ndarray, out: ndarray, /
) -> None: ...
def add_matvec(
    set: str, matrix: ndarray, transposed: bool, vector: ndarray, out: ndarray, /
) -> None: ...
def draw_weights(set: str, state: ndarray, sigma: int, out: ndarray, /) -> None: ...
def transpose(set: str, values: ndarray, out: ndarray, /) -> None: ...
def hash_rows(set: str, directions: ndarray, steps: ndarray, hashes: ndarray, /) -> None: ...
