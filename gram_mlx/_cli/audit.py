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
    group.add_argument(
        "--tune", action="store_true", help="choose the settings as a new model does, from now on"
    )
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
    from dataclasses import replace

    from gram_mlx._cli import _files

    tunes = args.tune or args.tune_alpha or args.tune_threshold or args.tune_unsure is not None
    if args.save and not tunes:
        raise ValueError("--save needs --tune, --tune-alpha, --tune-unsure or --tune-threshold")
    _findings.check_report(args.report)
    with _files.changing(args) if args.save else nullcontext(_files.load(args)) as learner:
        found = learner.audit(
            _files.inputs(args),
            tune=args.tune,
            tune_alpha=args.tune_alpha,
            tune_unsure=args.tune_unsure,
            tune_threshold=args.tune_threshold,
        )
        if tunes and not args.save:
            unsaved = f"The tuning was not saved, so {args.model} does not give these figures yet."
            notes = (*found._context.notes, f"{unsaved} Add `--save` to keep it.")
            found = replace(found, _context=replace(found._context, notes=notes))
        if args.report:
            found.save_report(args.report)
        info = learner.info()
    settings = {"alpha": info.settings["alpha"]}
    if info.threshold is not None:
        settings["threshold"] = info.threshold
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
    return result | {"estimated_from": found._counted()}


def _as_text(found: Audit) -> str:
    most = _findings.MOST_ROWS
    duplicates = [
        [", ".join(ids[:5]), f"{len(ids):,}", " / ".join(labels[:5])]
        for ids, labels in found._duplicate_sets()[:most]
    ]
    return _findings.joined(
        _findings.labels(found, found._weakest_first()[:most]),
        _findings.confusions(found),
        _findings.section(
            ["duplicates", "copies", "labels"], duplicates, (1,), len(found.duplicates)
        ),
        _findings.examples(found, "suspect", found._measures.worst),
        "\n".join(found._caveats()),
        _findings.summary(found),
    )
