"""Show a model's classes, encoder and settings."""

import argparse
import os

from gram_mlx._cli import _flags
from gram_mlx._cli._output import show, totals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files

    learner, size = _files.load(args), os.path.getsize(args.model)
    info = learner.info()
    digest = learner.digest()  # reads the whole file, and so tries every checksum
    result = {
        **totals(info),
        "task": info.task,
        "examples_kept": info.examples_kept,
        "per_class": [{"label": label, "examples": n} for label, n in info.counts.items()],
        **{name: value for name, value in info.settings.items() if name != "backend"},
        "unsure_threshold": info.threshold if info.task == "classes" else None,
        "tag_threshold": info.threshold if info.task == "tags" else None,
        "descriptions": [
            {"label": label, "texts": own} for label, own in info.descriptions.items()
        ],
        "width": info.width,
        "columns": info.columns,
        "feature_names": info.feature_names,
        "target_names": info.target_names,
        "readout_only": info.readout_only,
        "kind": info.kind,
        "keep_inputs": info.keep_inputs,
        "tuning": info.tuning,
        "bytes": size,
        "digest": digest,
    }
    show(result, f"{args.model}: {size / 1e6:,.1f} MB, digest {digest}\n{info}", args.json)
    return 0
