"""Time and peak memory that `gram-mlx learn` takes to refuse a file that is past a limit.

python -m benchmarks.reading_limits [--folder FOLDER]

The time is that of the whole command, with its imports. Files that FOLDER has are used again.
"""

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
from collections.abc import Callable, Iterable
from functools import partial
from itertools import repeat
from multiprocessing import get_context
from pathlib import Path

from .report import table

MB = 1_000_000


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
FILES: dict[str, Callable[[Path], None]] = {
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


def write_all(folder: Path) -> None:
    for name, write in FILES.items():
        if not (folder / name).exists():
            write(folder / name)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--folder", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        folder = parser.parse_args().folder or Path(scratch)
        # Written by another process: on Linux a child starts with its parent's peak memory.
        with get_context("spawn").Pool(1) as pool:
            pool.apply(write_all, [folder])
        results = [refuse(folder / name) for name in FILES]
    print(table(["file", "seconds", "peak MB"], results))


if __name__ == "__main__":
    main()
