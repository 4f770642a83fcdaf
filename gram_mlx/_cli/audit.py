"""Estimate accuracy with no test set, and list the labels that look wrong."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from gram_mlx._cli import _findings, _flags
from gram_mlx._cli._output import note, show

if TYPE_CHECKING:
    from gram_mlx._evaluation.audit import Audit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _flags.add_inputs(parser, needed=False)
    _findings.add_arguments(parser)
    group = parser.add_argument_group("tuning")
    group.add_argument("--tune-alpha", action="store_true", help="find the best alpha")
    group.add_argument(
        "--tune-unsure",
        type=float,
        metavar="ACCURACY",
        help="find the threshold above which answers reach this, such as 0.95",
    )
    group.add_argument("--tune-threshold", action="store_true", help="for tags, the best threshold")
    group.add_argument("--save", action="store_true", help="save what was tuned in the model")


def run(args: argparse.Namespace) -> int:
    from contextlib import nullcontext

    from gram_mlx._cli import _files

    tunes = args.tune_alpha or args.tune_threshold or args.tune_unsure is not None
    if args.save and not tunes:
        raise ValueError("--save needs --tune-alpha, --tune-unsure or --tune-threshold")
    _findings.check_report(args, args.model)
    with _files.changing(args) if args.save else nullcontext(_files.load(args)) as learner:
        found = learner.audit(
            _files.inputs(args),
            tune_alpha=args.tune_alpha,
            tune_unsure=args.tune_unsure,
            tune_threshold=args.tune_threshold,
        )
        if args.report:
            found.save_report(args.report)
        model = learner._fitted()
    settings = {"alpha": model.options.alpha}
    if found.task != "numbers":
        settings["threshold"] = model.unsure_below
    show(_as_json(found) | settings, _as_text(found), args.json)
    if tunes:
        values = " and ".join(f"{name} {value:.3g}" for name, value in settings.items())
        ending = f"Saved in {args.model}." if args.save else "Add --save to keep that."
        note(f"Tuned, the model has {values}. {ending}")
    return 0


def _as_json(found: Audit) -> dict[str, Any]:
    result = _findings.as_json(found, "suspects")
    for entry, at in zip(result["suspects"], found.mistakes, strict=True):
        entry["suspicion"] = round(float(found.suspicion[at]), 4)
    result["duplicates"] = [[found.ids[at] for at in group] for group in found.duplicates]
    return result


def _as_text(found: Audit) -> str:
    from gram_mlx._evaluation import wording

    most = _findings.MOST_ROWS
    weakest = wording.label_table(found, wording.weakest_first(found)[:most])
    parts = [
        _findings.as_text(weakest, len(found.per_label)),
        _findings.as_text(wording.confusion_table(found, most), len(found.confusions)),
        _findings.as_text(wording.duplicate_table(found, most), len(found.duplicates)),
        _findings.mistakes(found),
        "\n".join(wording.caveats(found)),
        _findings.summary(found),
    ]
    return "\n\n".join(filter(None, parts))
