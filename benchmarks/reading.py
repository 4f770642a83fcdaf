"""Time and peak memory of reading each format, and of refusing a file that is past a limit."""

import argparse
import gzip
import io
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import repeat
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from .meter import Meter
from .report import Row, Tables, parser_for, print_tables

MB = 1_000_000
WIDTH = 32
FILES = [
    *(f"texts.{suffix}" for suffix in ("csv", "csv.gz", "jsonl", "json", "xlsx", "parquet")),
    *(f"numbers.{suffix}" for suffix in ("csv", "parquet", "npz")),
]


def in_new_process(function: Callable, *arguments: object) -> Any:
    """On Linux a child starts with its parent's peak memory, so this process holds no data."""
    with get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def write(path: Path, rows: int) -> None:
    import pandas as pd

    random = np.random.default_rng(0)
    labels = [f"class {number}" for number in random.integers(0, 50, rows)]
    x = random.normal(size=(rows, WIDTH)).round(5)
    frame = pd.DataFrame(x).add_prefix("x")
    if "texts" in path.name:
        frame = pd.DataFrame({"text": [f'Café, my "card" {at} is late' for at in range(rows)]})
    frame["label"] = labels
    if path.suffix == ".npz":
        np.savez(path, x=x, y=random.integers(0, 50, rows))
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
    elif "json" in path.suffix:
        frame.to_json(path, orient="records", lines=path.suffix == ".jsonl")
    else:
        frame.to_csv(path, index=False)


def measure(warm_up: str, path: str) -> Meter:
    """All that a command does before it encodes. A small file first pays for the imports."""
    from gram_mlx._data.readers.inputs import Inputs
    from gram_mlx._data.readers.options import Options

    for name in (warm_up, path):
        meter = Meter()
        with meter.phase("read"):
            inputs = Inputs([name], Options())
            meter["rows"] = sum(map(len, inputs))
    meter.memory("peak")
    return meter


def formats(args: argparse.Namespace) -> Iterator[Row]:
    sizes = (300, args.rows, 10 * args.rows)
    for name in FILES:
        with tempfile.TemporaryDirectory() as folder:
            warm_up, *paths = (Path(folder, f"{size}-{name}") for size in sizes)
            for path, size in zip([warm_up, *paths], sizes, strict=True):
                in_new_process(write, path, size)
            few, many = (in_new_process(measure, str(warm_up), str(path)) for path in paths)
        assert (few["rows"], many["rows"]) == sizes[1:]
        seconds = (f"{run['read_s']:.2f}" for run in (few, many))
        yield name, *seconds, *(f"{run['peak_mb']:.0f}" for run in (few, many))


def wide_csv(path: Path) -> None:
    header = ",".join(f"c{at}" for at in range(120_000))
    path.write_text(f"{header},label\n" + ("1.5," * 120_000 + "a\n") * 20)


def long_vectors(path: Path) -> None:
    path.write_text((json.dumps({"x": [0.5] * 1_000_000, "label": "a"}) + "\n") * 10)


def empty_lines(line: bytes, path: Path) -> None:
    """Members of a gzip file may follow one another."""
    member = gzip.compress(line * (100 * MB // len(line)), 1)
    path.write_bytes(gzip.compress(b"text,label\nhello there,a\n") + member * 20)


def workbook(part: str, old: bytes, new: Iterable[bytes], path: Path) -> None:
    import pandas as pd

    clean = io.BytesIO()
    pd.DataFrame({"text": ["hello there"], "label": [5]}).to_excel(clean, index=False)
    with (
        zipfile.ZipFile(clean) as source,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target,
    ):
        for name in source.namelist():
            data = source.read(name)
            before, _, after = data.partition(old)
            with target.open(name, "w") as file:
                for piece in [before, *new, after] if part in name else [data]:
                    file.write(piece)


def long_field(rows: int, path: Path) -> None:
    import pandas as pd

    texts = [f"message {at}" for at in range(rows - 1)] + ["x" * 200 * MB]
    pd.DataFrame({"text": texts, "label": "a"}).to_parquet(path)


STYLES = [*repeat(b'<xf numFmtId="0"/>' * 60_000, 300), b"</cellXfs>"]
ROW = b'<row r="3"><c r="A3" t="inlineStr"><is><t>'
STRING = [ROW, *repeat(b"x" * MB, 1000), b"</t></is></c></row></sheetData>"]
PAST_LIMITS: dict[str, Callable[[Path], None]] = {
    "120,000 columns.csv": wide_csv,
    "vectors of a million numbers.jsonl": long_vectors,
    "2 GB of empty lines.csv.gz": partial(empty_lines, b"\n"),
    "2 GB of empty rows.csv.gz": partial(empty_lines, b",\n"),
    "a string of 1 GB.xlsx": partial(workbook, "sheet1", b"</sheetData>", STRING),
    "300 MB of styles.xlsx": partial(workbook, "styles", b"</cellXfs>", STYLES),
    "row 2,000,000,000.xlsx": partial(workbook, "sheet1", b'<row r="2"', [b'<row r="2000000000"']),
    "a field of 200 MB in 20 rows.parquet": partial(long_field, 20),
    "a field of 200 MB in 1,000 rows.parquet": partial(long_field, 1000),
}


def refuse(path: Path) -> list[str]:
    command = [sys.executable, "-m", "gram_mlx", "learn", str(path.with_name("model")), str(path)]
    started = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        message = process.stderr.read() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if not (status and re.search("the limit is|more than|past Excel", message)):
        raise RuntimeError(f"{path.name} was not refused for a limit: {message}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MB
    return [path.name, f"{seconds:.1f}", f"{peak:.0f}"]


def limits(args: argparse.Namespace) -> Iterator[Row]:
    """The whole of `gram-mlx learn`, with its imports."""
    for name, make in PAST_LIMITS.items():
        with tempfile.TemporaryDirectory() as folder:
            in_new_process(make, Path(folder, name))
            yield refuse(Path(folder, name))


TABLES: Tables = {
    "formats": (formats, ("file", "s", "s, 10 x the rows", "peak MB", "peak MB, 10 x")),
    "limits": (limits, ("file", "s", "peak MB")),
}


def main(argv: list[str] | None = None) -> None:
    parser = parser_for("reading", __doc__, TABLES)
    parser.add_argument("--rows", type=int, default=10_000, help="of the smaller files")
    print_tables(TABLES, parser.parse_args(argv))


if __name__ == "__main__":
    main()
