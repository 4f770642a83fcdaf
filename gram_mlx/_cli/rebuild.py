"""Learn a model's own examples again, with another R, gamma or encoder."""

import argparse

from gram_mlx._cli import _flags, _removing, _settings
from gram_mlx._cli._output import show_change, totals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    group = parser.add_argument_group("settings; those that are left out stay as they are")
    _settings.add_feature_map(group)
    group.add_argument(
        "--encoder", metavar="NAME", help="a hub name or folder; the model must keep its inputs"
    )
    _removing.add_dry_run(parser)
    _flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files

    with _files.changing(args) as learner:
        learner.rebuild(**_settings.given(args), encoder=args.encoder)

    info = learner.info()
    settings = "components {n_components}, gamma {gamma:g}".format(**info.settings)
    text = f"Rebuilt {args.model} with {settings} and {info.summary}."
    show_change(totals(info) | {"settings": info.settings}, text, args)
    return 0
