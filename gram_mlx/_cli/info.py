"""Show a model's classes, encoder and settings."""

import argparse
import os
from typing import TYPE_CHECKING

from gram_mlx._cli import _flags
from gram_mlx._cli._output import described, show, table, totals

if TYPE_CHECKING:
    from gram_mlx._learner.results import Info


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
    parts = [table([*_facts(info, size), ("digest", digest)])]
    if info.kind == "rows" and info.columns:
        columns = sorted(info.columns.items(), key=lambda pair: -pair[1]["weight"])
        weights = [[name, each["role"], f"{each['weight']:.1%}"] for name, each in columns]
        parts.append(table([["column", "role", "weight"], *weights], right=(2,)))
    if info.counts:
        header = ["tag" if info.task == "tags" else "class", "examples"]
        rows = [[str(label), f"{number:,}"] for label, number in info.counts.items()]
        parts.append(table([header, *rows], right=(1,)))
    show(result, "\n\n".join(parts), args.json)
    return 0


def _facts(info: "Info", size: int) -> list[tuple[str, str]]:
    from gram_mlx._data.embedding.encoder_resolver import describe
    from gram_mlx._data.readers.examples import listing

    if info.readout_only:
        content = "readout only: it cannot learn"
    elif info.examples_kept:
        inputs = "inputs, " if info.keep_inputs else ""
        content = f"with the {inputs}vectors and ids of {info.examples_kept:,} of the examples"
    else:
        content = "with no example kept"
    settings = "components {n_components}, gamma {gamma:g}, scaling {scaling}"
    values = info.settings | {"threshold": info.threshold}
    tuned = [
        f"{name} {values[name]:.3g} ({origin})" if name in values else f"{name} ({origin})"
        for name, origin in info.tuning.items()
    ]
    facts = [
        ("holds", described(info)),
        ("file", f"{size / 1e6:,.1f} MB, {content}"),
        ("encoder", describe(info.settings["encoder"])),
        (
            "columns",
            listing(names) if (names := info.feature_names or info.columns) else f"{info.width:,}",
        ),
        ("settings", settings.format(**info.settings)),
        ("tuning", ", ".join(tuned)),
    ]
    if info.target_names:
        facts.append(("predicts", listing(info.target_names)))
    return facts
