"""The flags of the commands that can create a model."""

import argparse
from typing import Any

_NAMES = (
    *("n_components", "gamma", "scaling", "random_state", "track_rows", "like", "task"),
    *("keep_examples", "keep_inputs", "tune", "alpha", "balance"),
)


def add_arguments(parser: argparse.ArgumentParser, *, may_keep_none: bool) -> None:
    new = parser.add_argument_group("settings of a new model")
    add_feature_map(new)
    new.add_argument(
        "--like", metavar="OTHER", help="take another model's settings and scaler, to merge with it"
    )
    if may_keep_none:
        for name, meaning in [
            ("keep_examples", "keep no example's vector or id; sync, correct and tuning need them"),
            ("track_rows", "keep no hash of each example; forget needs them"),
        ]:
            flag = f"--no-{name.replace('_', '-')}"
            new.add_argument(flag, dest=name, action="store_false", default=None, help=meaning)

    add = parser.add_argument_group("settings that may change at any time").add_argument
    switch = argparse.BooleanOptionalAction
    add("--keep-inputs", action=switch, help="keep the texts, paths or cells too (default: no)")
    add("--tune", action=switch, help="choose alpha, balance and calibration (default: yes)")
    add("--alpha", type=float, help="the ridge penalty (default: chosen, or 0.1)")
    add("--balance", type=float, help="help for rare classes, 0 to 1 (default: chosen, or 0.5)")


def add_feature_map(group: Any) -> None:
    add = group.add_argument
    add(
        "--components",
        dest="n_components",
        type=int,
        metavar="R",
        help="number of random features (default: 10000)",
    )
    add("--gamma", type=float, help="the kernel's sharpness (default: 0.5)")
    add(
        "--scaling",
        choices=["l2", "standard"],
        help="default: standard for tables of numbers, l2 for embeddings",
    )
    add("--seed", dest="random_state", type=int, metavar="N", help="of the features (default: 0)")


def given(args: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in _NAMES if (value := getattr(args, name, None)) is not None}
