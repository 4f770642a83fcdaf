"""Estimate accuracy with no test set, and list the labels that look wrong."""

import argparse

from gram_mlx._cli import _flags, evaluate
from gram_mlx._cli._output import note, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _flags.add_inputs(parser, needed=False)
    evaluate.add_outputs(parser)
    group = parser.add_argument_group("tuning")
    group.add_argument(
        "--tune", action="store_true", help="choose the settings as a new model does, from now on"
    )
    group.add_argument(
        "--tune-unsure",
        type=float,
        metavar="ACCURACY",
        help="raise the threshold until answers reach this, such as 0.95",
    )
    group.add_argument("--save", action="store_true", help="save what was tuned in the model")


def run(args: argparse.Namespace) -> int:
    from contextlib import nullcontext
    from dataclasses import replace

    from gram_mlx._cli import _files

    tunes = args.tune or args.tune_unsure is not None
    if args.save and not tunes:
        raise ValueError("--save needs --tune or --tune-unsure")
    evaluate.check_report(args.report)
    with _files.changing(args) if args.save else nullcontext(_files.load(args)) as learner:
        found = learner.audit(
            _files.inputs(args),
            tune=args.tune,
            tune_unsure=args.tune_unsure,
        )
        if tunes and not args.save:
            unsaved = f"The tuning was not saved, so {args.model} does not give these figures yet."
            found = replace(found, notes=(*found.notes, f"{unsaved} Add --save to keep it."))
        if args.report:
            found.save_report(args.report)
        info = learner.info()
    settings = {"alpha": info.settings["alpha"]}
    if info.threshold is not None:
        settings["threshold"] = info.threshold
    show(found.to_dict() | settings, str(found), args.json)
    if tunes:
        values = " and ".join(f"{name} {value:.3g}" for name, value in settings.items())
        ending = f"Saved in {args.model}." if args.save else "Add --save to keep that."
        note(f"Tuned, the model has {values}. {ending}")
    return 0
