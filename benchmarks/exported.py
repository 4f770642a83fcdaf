"""Compare the answers of ONNX Runtime with the model's own, on whole test sets, as Markdown.

With --with-encoder, compare an exported folder's scripts with `Learner`, from raw texts and photos.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gram_mlx import GramClassifier, Learner
from gram_mlx._system.extras import require

from .data import BANKING, CIFAR, SHARED, Data, Work, slices
from .encoders import read_photos, spread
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


def with_encoder(name: str, train: list, labels: list, test: list) -> Iterator[tuple[str, ...]]:
    learner = Learner()
    learner.learn(train, labels)
    expected = list(learner.predictions(test))
    with tempfile.TemporaryDirectory() as folder:
        for int8 in (False, True):
            learner.export(folder, with_encoder=True, int8=int8)
            size = sum(path.stat().st_size for path in Path(folder).iterdir() if path.is_file())
            scripts = {"Python": [sys.executable, "predict.py"]}
            if shutil.which("npm") and not int8:
                install = ["npm", "install", "--ignore-scripts", "--no-package-lock", "--silent"]
                subprocess.run(install, cwd=folder, check=True)
                scripts["Node"] = ["node", "predict.mjs"]
            for language, command in scripts.items():
                lines = subprocess.check_output([*command, *test], cwd=folder).splitlines()
                pairs = list(zip(map(json.loads, lines), expected, strict=True))
                same = sum(ours["label"] == theirs.label for ours, theirs in pairs)
                gap = max(abs(a["probabilities"][b.label] - b.probability) for a, b in pairs)
                weights = f"{'int8' if int8 else 'float32'}, {size / 1e6:,.0f} MB"
                yield name, weights, language, f"{same} of {len(test)}", f"{gap:.1e}"


def read_rows(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in path.read_text("utf-8").splitlines()[1:]]


def raw_sets() -> Iterator[tuple[str, list, list, list]]:
    """500 texts to learn and 400 to ask, in four languages; and 100 photos of each."""
    train: list[str] = []
    labels: list[str] = []
    test: list[str] = []
    for path in sorted((SHARED / "sib-200").glob("*-train.tsv")):
        for _, topic, text in spread(read_rows(path), 125):
            train.append(text)
            labels.append(topic)
    for path in sorted((SHARED / "sib-200").glob("*-test.tsv")):
        test += [text for _, _, text in spread(read_rows(path), 100)]
    yield "SIB-200", train, labels, test
    more = sorted((SHARED / "flowers-more").rglob("*.jpg"))
    yield "flowers", *read_photos("train"), read_photos("test")[0] + more


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.exported", description=__doc__)
    parser.add_argument("features", nargs="*", type=Path, default=[CIFAR, BANKING])
    parser.add_argument("--components", type=int, default=Work.n_components, metavar="R")
    parser.add_argument("--with-encoder", action="store_true")
    args = parser.parse_args(argv)
    if args.with_encoder:
        header = ("data", "weights", "script", "same label", "largest gap in probability")
        return print(table(header, [row for each in raw_sets() for row in with_encoder(*each)]))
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
