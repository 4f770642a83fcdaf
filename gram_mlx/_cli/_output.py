"""Results go to stdout, and everything else to stderr."""

import json
import sys
from collections.abc import Sequence
from typing import Any


def note(message: str) -> None:
    print(message, file=sys.stderr)


def show(result: dict[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(result) if as_json else text)


def count(number: int, thing: str) -> str:
    ending = "" if number == 1 else "es" if thing.endswith("s") else "s"
    return f"{number:,} {thing}{ending}"


def holdings(counts: dict[Any, int]) -> str:
    return f"{count(sum(counts.values()), 'example')} in {count(len(counts), 'class')}"


def totals(counts: dict[Any, int]) -> dict[str, int]:
    return {"examples": sum(counts.values()), "classes": len(counts)}


def table(rows: Sequence[Sequence[object]], right: Sequence[int] = ()) -> str:
    """Aligned columns. Those in ``right`` are numbers."""
    cells = [[" ".join(str(cell).splitlines()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(widths[at]) if at in right else cell.ljust(widths[at])
            for at, cell in enumerate(row)
        ).rstrip()
        for row in cells
    )
