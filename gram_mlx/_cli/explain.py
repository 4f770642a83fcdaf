"""Say why: list the learned examples that voted most for each answer, and for the runner-up."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from typing import TYPE_CHECKING

from gram_mlx._cli import _findings, _flags

if TYPE_CHECKING:
    from gram_mlx._learner.explaining import Explanation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _flags.add_inputs(parser, labels=False)
    parser.add_argument(
        "--top", type=int, default=5, metavar="K", help="votes for each label (default 5)"
    )
    _flags.add_json(parser, "write JSON Lines")


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files

    for number, found in enumerate(_files.load(args)._explain_each(_files.inputs(args), args.top)):
        if args.json:
            print(json.dumps(asdict(found), default=str))
        else:
            print("\n" * bool(number) + _as_text(found))
    return 0


def _as_text(found: Explanation) -> str:
    from gram_mlx._evaluation.metrics import label_text

    rows = [
        {
            "vote": f"{each.vote:+.3f}",
            "label": label_text(each.label),
            "id": each.id or "",
            "example": _findings.brief(each.example),
        }
        for each in found.evidence
    ]
    scores = ", ".join(f"{name} {score:.4g}" for name, score in found.scores.items())
    return f"{found.id}: {label_text(found.label)}\nScores: {scores}\n{_findings.records(rows)}"
