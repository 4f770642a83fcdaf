"""Model files, and whole commands on them.

Run it as `python -m benchmarks.files`. Every command is a process of its own, with default
settings and its vectors in the cache.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from .data import CIFAR, SHARED
from .meter import python
from .report import table

# A child starts from its parent's peak memory, so this process never holds the data.
_ONE_ROW = """
import sys, numpy as np
with np.load(sys.argv[1]) as data:
    np.savez(sys.argv[2], x=data["x_test"][:1], y=data["classes"][data["y_test"][:1]])
"""
_COMMAND = """
import resource, sys
from gram_mlx._cli import main
status = main(sys.argv[1:])
unit = 1 if sys.platform == "darwin" else 1024
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit)
sys.exit(status)
"""


class Commands:
    """Runs and measures commands, with a folder for their models and their cache."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.readings: dict[str, list[float]] = defaultdict(list)

    def run(self, *arguments: object) -> str:
        return python("-c", _COMMAND, *arguments, GRAM_MLX_CACHE=str(self.folder / "cache"))

    def measure(self, name: str, *arguments: object) -> None:
        started = time.perf_counter()
        printed = self.run(*arguments)
        self.readings[f"{name}, s"].append(time.perf_counter() - started)
        self.readings[f"{name}, peak MB"].append(int(printed.split()[-1]) / 1e6)

    def prepare(self, work: str, many: Path, one: list[object], settings: list[str]) -> None:
        model = self.folder / f"{work}.gram"
        self.run("learn", model, many, *settings)
        self.readings[f"{work}: file, MB"].append(model.stat().st_size / 1e6)
        self.run("predict", model, one[0])

    def round(self, work: str, one: list[object], *, forget: bool) -> None:
        model, changed = self.folder / f"{work}.gram", self.folder / "changed.gram"
        self.measure(f"{work}: predict one", "predict", model, one[0])
        os.link(model, changed)  # A save replaces the link, and leaves the model as it is.
        self.measure(f"{work}: learn one more", "learn", changed, *one)
        if forget:
            shutil.copytree(self.folder / "cache", self.folder / "whole-cache")
            self.measure(f"{work}: forget it", "forget", changed, one[0])
            shutil.rmtree(self.folder / "cache")
            (self.folder / "whole-cache").rename(self.folder / "cache")
        changed.unlink()


def main(argv: list[str] | None = None) -> int:
    args = _parse(argv)
    settings = ["--components", str(args.components)] if args.components else []
    python("-m", "compileall", "-q", "gram_mlx")
    with tempfile.TemporaryDirectory() as scratch:
        commands = Commands(Path(scratch))
        for work in args.only:
            if work == "photos":
                many, photo = args.photos / "train", min((args.photos / "test").glob("*/*"))
                one: list[object] = [photo, "--label", photo.parent.name]
            else:
                many, one = args.features, [Path(scratch, "one.npz")]
                python("-c", _ONE_ROW, many, *one)
            commands.prepare(work, many, one, settings)
            for turn in range(args.repeats):
                print(f"{work}: round {turn + 1} of {args.repeats}", file=sys.stderr)
                commands.round(work, one, forget=work == "photos")
    rows = [[name, f"{statistics.median(each):,.2f}"] for name, each in commands.readings.items()]
    print(table(["work", f"median of {args.repeats}"], rows))
    return 0


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.files", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["photos", "rows"], default=["photos", "rows"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--components", type=int, metavar="R")
    parser.add_argument(
        "--photos", type=Path, default=SHARED / "flowers", help="holds train/ and test/"
    )
    parser.add_argument("--features", type=Path, default=CIFAR, help="as the experiment takes")
    args = parser.parse_args(argv)
    args.photos, args.features = args.photos.resolve(), args.features.resolve()
    for work, path in (("photos", args.photos), ("rows", args.features)):
        if work in args.only and not path.exists():
            parser.error(f"there is no {path}. Name the data, or leave {work} out with --only.")
    if args.repeats < 1:
        parser.error("give at least 1 repeat")
    return args


if __name__ == "__main__":
    sys.exit(main())
