"""The labels and the pool's predictions as CSV files, which `learn` and spreadsheets read."""

import csv
import io
import json
import math
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from gram_mlx._server.service import Service
from gram_mlx._system.spreadsheet import cell

Row = dict[str, Any]


def labels(service: Service) -> bytes:
    names = service.learner.target_names
    return _csv(
        _row(service.pool.item_of(each), {"id": each.id}, _label_cells(each.label, "label", names))
        for each in service.model.holdings().examples
    )


def predictions(service: Service) -> bytes:
    pool, names = service.pool, service.learner.target_names
    progress = pool.progress()
    if progress.busy or progress.error or not progress.size:
        raise ValueError(
            f"Only {progress.done:,} of the pool's {progress.size:,} examples are encoded. "
            "Download the predictions when all are."
            if progress.size
            else "There is no pool to predict. Serve the model with a folder or a table."
        )
    places, rows = pool.usable(), []
    predicted = service.learner.predictions(pool.inputs(places), window=math.inf)
    for at, found in zip(places, predicted, strict=True):
        cells = _label_cells(found.label, "prediction", names and [f"predicted_{n}" for n in names])
        if found.probability is not None:
            cells |= {"probability": round(found.probability, 4), "unsure": found.unsure}
        rows.append(_row(pool.items[at], {"id": pool.names[at]}, cells))
    return _csv(rows)


def _row(item: Any, before: Row, after: Row) -> Row:
    """The example's own cells go in the middle. Ours give way to a column of the same name."""
    own: Row = {}
    if isinstance(item, dict):
        own = item
    elif isinstance(item, str):
        own = {"text": item}
    elif isinstance(item, os.PathLike):
        own = {"path": os.path.abspath(item)}
    elif isinstance(item, np.ndarray):
        own = {"embedding": json.dumps(item.tolist())}

    def renamed(cells: Row) -> Row:
        return {f"served_{name}" if name in own else name: cells[name] for name in cells}

    return renamed(before) | own | renamed(after)


def _label_cells(label: Any, name: str, targets: Iterable[str] | None) -> Row:
    parts = list(label) if isinstance(label, tuple) else [label]
    if targets is None and parts and all(isinstance(part, float) for part in parts):
        targets = [name] if len(parts) == 1 else [f"{name}_{at + 1}" for at in range(len(parts))]
    if targets:
        return dict(zip(targets, parts, strict=True))
    return {name: json.dumps(parts, ensure_ascii=False) if isinstance(label, tuple) else label}


def _csv(rows: Iterable[Row]) -> bytes:
    rows, file = list(rows), io.StringIO()
    columns = list(dict.fromkeys(name for row in rows for name in row)) or ["id", "label"]
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(cell, columns))
    writer.writerows([cell(row.get(name)) for name in columns] for row in rows)
    # Without the byte order mark, Excel takes UTF-8 for its own encoding.
    return file.getvalue().encode("utf-8-sig", errors="backslashreplace")
