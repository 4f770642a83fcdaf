"""Counts, tables and columns, as the commands and the results show them."""

from collections.abc import Collection, Sequence
from typing import Any


def count(number: int, thing: str) -> str:
    if number == 1:
        return f"1 {thing}"
    return f"{number:,} {thing}es" if thing.endswith("s") else f"{number:,} {thing}s"


def first_of(names: Sequence[str]) -> str:
    """For a message. It is not cut short, since the end of a path says most."""
    return f"{names[0]} (and {len(names) - 1:,} more)" if names[1:] else names[0]


def table(rows: Sequence[Sequence[object]], right: Collection[int] = ()) -> str:
    """Aligned columns. Those in ``right`` are numbers."""
    from tabulate import tabulate

    cells = [[" ".join(str(value).splitlines()) for value in row] for row in rows]
    sides = ["right" if at in right else "left" for at in range(len(cells[0]))]
    return tabulate(cells, tablefmt="plain", disable_numparse=True, colalign=sides)


def add_columns(record: dict[str, Any], columns: dict[str, Any], prefix: str) -> dict[str, Any]:
    """A column whose name is taken gets `prefix`."""
    for name, value in columns.items():
        while name in record:
            name = prefix + name
        record[name] = value
    return record
