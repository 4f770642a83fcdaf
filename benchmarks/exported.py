"""Compare the answers of ONNX Runtime with the model's own, on whole test sets, as Markdown."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gram_mlx import GramClassifier
from gram_mlx._system.extras import require

from .data import BANKING, CIFAR, Data, Work, slices
from .report import table


def agreement(data: Data, size: int) -> Iterator[tuple[str, ...]]:
    runtime, x = require("onnxruntime", "onnx"), data.x_test.astype(np.float32)
    for scaling in ("l2", "standard"):
        classifier = GramClassifier(size, scaling=scaling).fit(data.x_train, data.y_train)
        with tempfile.TemporaryDirectory() as folder:
            classifier.export_onnx(f"{folder}/model.onnx")
            session = runtime.InferenceSession(f"{folder}/model.onnx")
        answers = [session.run(None, {"X": x[rows]}) for rows in slices(len(x), 1000)]
        labels, probabilities, _ = map(np.concatenate, zip(*answers, strict=True))
        same = (labels == classifier.predict(x)).sum()
        gap = np.abs(probabilities - classifier.predict_proba(x)).max()
        yield scaling, f"{same:,} of {len(x):,}", f"{gap:.1e}"


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.exported", description=__doc__)
    parser.add_argument("features", nargs="*", type=Path, default=[CIFAR, BANKING])
    parser.add_argument("--components", type=int, default=Work.n_components, metavar="R")
    args = parser.parse_args(argv)
    if missing := [path for path in args.features if not path.is_file()]:
        parser.error(f"there is no {missing[0]}. Name files that `gram-mlx embed --test` wrote.")
    rows = [
        (path.stem, *row)
        for path in args.features
        for row in agreement(Data.read(path), args.components)
    ]
    print(table(("data", "scaling", "same label", "largest gap in probability"), rows))


if __name__ == "__main__":
    main()
