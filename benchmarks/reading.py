"""Time and peak memory of reading each format, at some rows and at ten times as many.

python -m benchmarks.reading [--rows 10000]

Reading is all that a command does before it encodes: the checks, and then the stream of examples.
Each file is read in a new process, after a small one of its kind, so imports are not timed.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from .meter import Meter, python
from .report import table

WIDTH = 32
FILES = [
    *(f"texts.{suffix}" for suffix in ("csv", "csv.gz", "jsonl", "json", "xlsx", "parquet")),
    *(f"numbers.{suffix}" for suffix in ("csv", "parquet", "npz")),
]


def write(path: Path, rows: int) -> None:
    import pandas as pd

    random = np.random.default_rng(0)
    labels = [f"class {number}" for number in random.integers(0, 50, rows)]
    x = random.normal(size=(rows, WIDTH)).round(5)
    frame = pd.DataFrame(x).add_prefix("x")
    if path.name.startswith("texts"):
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


def measure(warm_up: str, path: str) -> None:
    from gram_mlx._data.readers.inputs import Inputs
    from gram_mlx._data.readers.options import Options

    for name in (warm_up, path):
        meter = Meter()
        with meter.phase("read"):
            inputs = Inputs([name], Options())
            meter["rows"] = sum(map(len, inputs))
    meter.memory("peak")
    print(json.dumps(meter))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=10_000, help="of the smaller file")
    rows = parser.parse_args().rows
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        sizes = (300, rows, 10 * rows)
        # Written by another process: on Linux a child starts with its parent's peak memory.
        python("-m", __spec__.name, "write", scratch, *sizes)
        for name in FILES:
            warm_up, *paths = (Path(scratch, str(size), name) for size in sizes)
            few, many = (
                json.loads(python("-m", __spec__.name, "measure", warm_up, path)) for path in paths
            )
            assert (few["rows"], many["rows"]) == sizes[1:]
            seconds = [f"{run['read_s']:.2f}" for run in (few, many)]
            ratio = f"{many['read_s'] / few['read_s']:.1f}"
            results.append([name, *seconds, ratio, *(f"{x['peak_mb']:.0f}" for x in (few, many))])
    header = ["file", f"s, {rows:,} rows", "s, 10 x", "ratio", "peak MB", "peak MB, 10 x"]
    print(table(header, results))


def write_all(folder: str, *sizes: str) -> None:
    for size in sizes:
        Path(folder, size).mkdir(exist_ok=True)
        for name in FILES:
            write(Path(folder, size, name), int(size))


if __name__ == "__main__":
    if sys.argv[1:2] == ["measure"]:
        measure(*sys.argv[2:])
    elif sys.argv[1:2] == ["write"]:
        write_all(*sys.argv[2:])
    else:
        main()
