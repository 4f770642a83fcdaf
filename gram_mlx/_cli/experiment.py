"""Compare task-by-task learning with the joint fit and other heads."""

import argparse
import json
import sys

from gram_mlx import experiment
from gram_mlx.experiment._record import Record
from gram_mlx.experiment._report import render

_SETTINGS = (
    *("features", "preset", "n_components", "tasks", "seeds"),
    *("class_order", "blurry", "orders", "baselines", "backend"),
)


def run(args: argparse.Namespace) -> int:
    given = {name: value for name in _SETTINGS if (value := getattr(args, name)) is not None}
    if args.redraw and given:
        raise ValueError("--redraw runs nothing, so it takes no features or settings. Drop them.")
    if args.redraw:
        metrics = experiment.redraw(args.out, figures=args.figures)
    else:
        metrics = experiment.run(out=args.out, figures=args.figures, **given)
    print(json.dumps(metrics) if args.json else render(Record(metrics)).rstrip())
    print(f"The results are in {args.out}", file=sys.stderr)
    return 0
