"""Compare task-by-task learning with the joint fit, class means and backprop."""

import argparse
import json
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "features",
        nargs="?",
        type=Path,
        metavar="FEATURES.npz",
        help="x_train, y_train, x_test and y_test, or x and y (default: scikit-learn's digits)",
    )
    parser.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="DIR",
        help="folder for metrics.json, report.md and the pictures",
    )
    parser.add_argument(
        "--preset",
        choices=["default", "original"],
        help="the classifier's default settings, or the original protocol's (default: default)",
    )
    parser.add_argument(
        "--components",
        dest="n_components",
        type=int,
        metavar="R",
        help="number of random features (default: 10000, or 1000 on the digits)",
    )
    parser.add_argument(
        "--tasks",
        type=int,
        metavar="N",
        help="number of tasks (default: 10, or fewer to keep two classes a task)",
    )
    parser.add_argument("--seeds", type=int, metavar="N", help="number of seeds (default: 3)")
    parser.add_argument(
        "--redraw",
        action="store_true",
        help="run nothing: make the report and pictures again from DIR/metrics.json",
    )
    parser.add_argument("--json", action="store_true", help="print the metrics, not the report")


def run(args: argparse.Namespace) -> int:
    from gram_mlx import experiment
    from gram_mlx.experiment._report import render

    names = ("features", "preset", "n_components", "tasks", "seeds")
    given = {name: value for name in names if (value := getattr(args, name)) is not None}
    if args.redraw and given:
        raise ValueError("--redraw runs nothing, so it takes no features or settings. Drop them.")
    metrics = experiment.redraw(args.out) if args.redraw else experiment.run(out=args.out, **given)
    print(json.dumps(metrics) if args.json else render(metrics).rstrip())
    print(f"The results are in {args.out}", file=sys.stderr)
    return 0
