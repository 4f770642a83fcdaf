"""The labels and the pool's predictions as CSV files, which `learn` and spreadsheets read.

Both start from the user's own table, and are written in blocks.
"""

import csv
import io
import itertools
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gram_mlx._server.pool import Pool
from gram_mlx._server.service import Service
from gram_mlx._system.spreadsheet import cell

Row = dict[str, Any]
_BLOCK = 1024


def labels(service: Service) -> Iterator[bytes]:
    """Each example that the model keeps. Its label replaces any that the table has."""
    pool, held, names = service.pool, dict(service.model.held), _targets(service)
    text_column = _text_column(pool)

    def rows() -> Iterator[Row]:
        others = dict(held)
        for at, cells in _pool_rows(pool):
            if at is not None and (own := others.pop(pool.ids[at], None)):
                yield {"id": own.id} | cells | _label_cells(own.label, "label", names)
        for name, own in others.items():
            cells = _own_cells(service.item(name), text_column)
            yield {"id": name} | cells | _label_cells(own.label, "label", names)

    return _csv(_columns(rows()) or ["id", "label"], rows())


def predictions(service: Service) -> Iterator[bytes]:
    """Each row of the pool, with the answer that it was given, if any, and the model's own."""
    pool, held, names = service.pool, dict(service.model.held), _targets(service)
    progress = pool.progress()
    if progress.busy or progress.error or not progress.size:
        raise ValueError(
            f"Only {progress.done:,} of the pool's {progress.size:,} examples are encoded. "
            "Download the predictions when all are."
            if progress.size
            else "There is no pool to predict. Serve the model with a folder or a table."
        )

    def added(at: int, found: Any) -> Row:
        own = held.get(pool.ids[at])
        predicted = names and [f"predicted_{name}" for name in names]
        answered = names and [f"answer_{name}" for name in names]
        cells = _label_cells(found.label, "prediction", predicted)
        answer = _label_cells(own.label if own else found.label, "answer", answered)
        cells = (answer if own else dict.fromkeys(answer)) | cells
        if found.interval is not None:
            ends = np.reshape(found.interval, (-1, 2)).tolist()
            for name, (low, high) in zip(list(cells)[-len(ends) :], ends, strict=True):
                cells |= {f"{name}_low": low, f"{name}_high": high}
        if found.probability is not None:
            cells["probability"] = round(found.probability, 4)
        return cells if found.unsure is None else cells | {"unsure": found.unsure}

    theirs = _columns(cells for _, cells in _pool_rows(pool))
    first = int(pool.is_encoded.argmax())
    ours = {name: _unused(name, theirs) for name in added(first, *service.guesses([first]))}

    def rows() -> Iterator[Row]:
        for block in _blocks(_pool_rows(pool)):
            places = [at for at, _ in block if at is not None and pool.is_encoded[at]]
            found = dict(zip(places, service.guesses(places), strict=True))
            for at, cells in block:
                extra = added(at, found[at]) if at is not None and at in found else {}
                yield cells | {ours[name]: value for name, value in extra.items()}

    return _csv([*theirs, *ours.values()], rows())


def _pool_rows(pool: Pool) -> Iterator[tuple[int | None, Row]]:
    """The place and the cells of each. A row of a table that is no example has no place."""
    places = {source: at for at, source in enumerate(pool.sources)}
    is_listed = np.zeros(len(pool.items), bool)
    for source, cells in pool.whole_rows():
        if (at := places.get(source)) is not None:
            is_listed[at] = True
        yield at, cells
    for at in np.flatnonzero(~is_listed).tolist():
        yield at, {"id": pool.ids[at]} | _own_cells(pool.items[at], "text")


def _own_cells(item: Any, text_column: str) -> Row:
    if isinstance(item, str):
        return {text_column: item}
    if isinstance(item, os.PathLike):
        return {"path": os.path.abspath(item)}
    if isinstance(item, np.ndarray):
        return {"embedding": item}
    return item if isinstance(item, dict) else {}


def _text_column(pool: Pool) -> str:
    """What the user's table calls the column of its texts."""
    for at, cells in itertools.islice(_pool_rows(pool), 10 if pool.kind == "text" else 0):
        for name, value in cells.items():
            if at is not None and name != "id" and str(value).strip() == pool.items[at]:
                return name
    return "text"


def _targets(service: Service) -> Sequence[str] | None:
    """The columns of a label that is one number or several."""
    return service.model.info.target_names if service.model.info else None


def _label_cells(label: Any, name: str, targets: Iterable[str] | None) -> Row:
    parts = list(label) if isinstance(label, tuple) else [label]
    if targets is None and parts and all(isinstance(part, float) for part in parts):
        targets = [name] if len(parts) == 1 else [f"{name}_{at + 1}" for at in range(len(parts))]
    if targets:
        return dict(zip(targets, parts, strict=True))
    return {name: json.dumps(parts, ensure_ascii=False) if isinstance(label, tuple) else label}


def _unused(name: str, taken: Sequence[str]) -> str:
    return _unused(f"served_{name}", taken) if name in taken else name


def _columns(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(itertools.chain.from_iterable(rows)))


def _blocks(rows: Iterator[Any]) -> Iterator[list[Any]]:
    return iter(lambda: list(itertools.islice(rows, _BLOCK)), [])


def _csv(columns: list[str], rows: Iterator[Row]) -> Iterator[bytes]:
    def written(value: Any) -> Any:
        if isinstance(value, np.ndarray | list):
            return json.dumps(np.asarray(value).tolist(), ensure_ascii=False)
        return "" if isinstance(value, bytes) else cell(value)

    # Without the byte order mark, Excel takes UTF-8 for its own encoding.
    yield "\ufeff".encode()
    for block in _blocks(itertools.chain([dict(zip(columns, columns, strict=True))], rows)):
        text = io.StringIO()
        lines = ([written(row.get(name)) for name in columns] for row in block)
        csv.writer(text, lineterminator="\n").writerows(lines)
        yield text.getvalue().encode(errors="backslashreplace")
