"""The commands that show, rewrite or export a model as a whole."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from gram_mlx._cli import opening
from gram_mlx._cli.output import edit_lines, note, show, show_change, totals, write_records
from gram_mlx._learner.learner import Learner
from gram_mlx._learner.results import Example
from gram_mlx._system.outputs import check_output, is_among, writing
from gram_mlx._system.wording import add_columns, count


def info(args: argparse.Namespace) -> None:
    learner, size = opening.load(args), os.path.getsize(args.model)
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


def examples(args: argparse.Namespace) -> None:
    learner = opening.load(args)
    examples, info = learner.examples(), learner.info()
    if len(examples) < info.examples:
        note(f"{args.model} keeps {len(examples):,} of its {info.examples:,} examples.")
    # A table needs the same columns in every row, and some examples may lack their input.
    columns = dict.fromkeys(name for each in examples for name in _cells(each))
    records = (
        add_columns({"id": each.id, "label": each.label}, columns | _cells(each), "input_")
        for each in examples
    )
    write_records(records, sys.stdout, args.json)


def relabel(args: argparse.Namespace) -> None:
    if args.drop == (args.new is not None):
        args.refuse("give either NEW or --drop")
    with opening.changing(args) as learner:
        change = learner.relabel({args.old: args.new})

    info = learner.info()
    joined = not args.drop and len(change.removed_classes) > len(change.new_classes)
    if args.drop:
        action = f"Dropped {args.old!r}"
    elif joined:
        action = f"Joined {args.old!r} with {args.new!r}"
    else:
        action = f"Renamed {args.old!r} to {args.new!r}"
    text = f"{action}. {args.model} holds {info.summary}."
    show_change({"joined": joined} | totals(info), text, args)


def merge(args: argparse.Namespace) -> None:
    first, *others = models = args.models
    if not others or any(is_among(path, models[:at]) for at, path in enumerate(models)):
        raise ValueError("name the output, and then two or more models, each once")
    with writing(args.out):
        check_output(args.out, may_replace=lambda path: is_among(path, models))
        learner = Learner.load(first, **opening.backend(args))
        lines = []
        for path in others:
            try:
                change = learner.merge(path)
            except ValueError as error:
                raise ValueError(f"{path} into {first}: {error}") from error
            if common := change.already_known + change.moved:
                lines.append(f"Counted once: {count(common, 'example')} that {path} has too.")
            if change.moved:
                moved = count(change.moved, "example")
                lines += [f"{path} has another label for {moved}, and the later model's wins:"]
                lines += edit_lines(change)
        if not args.dry_run:
            learner.save(args.out)
    info = learner.info()
    show_change(totals(info), "\n".join([*lines, f"{args.out} holds {info.summary}."]), args)


def rebuild(args: argparse.Namespace) -> None:
    with opening.changing(args) as learner:
        learner.rebuild(**opening.settings(args), encoder=args.encoder)

    info = learner.info()
    settings = "components {n_components}, gamma {gamma:g}".format(**info.settings)
    text = f"Rebuilt {args.model} with {settings} and {info.summary}."
    show_change(totals(info) | {"settings": info.settings}, text, args)


def drop_examples(args: argparse.Namespace) -> None:
    with opening.changing(args) as learner:
        dropped = learner.info().examples_kept
        learner.drop_examples()

    info = learner.info()
    text = (
        f"Dropped {count(dropped, 'kept example')}. {args.model} holds the sums of "
        f"{info.summary}, and keeps no example from now on."
    )
    show_change({"dropped": dropped} | totals(info), text, args)


def export(args: argparse.Namespace) -> None:
    opening.load(args).export(args.out, with_encoder=args.with_encoder, int8=args.int8)
    files = Path(args.out).iterdir() if args.with_encoder else [Path(args.out)]
    size = sum(path.stat().st_size for path in files if path.is_file())
    show({"bytes": size}, f"Wrote {args.out} ({size / 1e6:,.1f} MB).", args.json)


def embed(args: argparse.Namespace) -> None:
    test = opening.inputs(args, args.test) if args.test else None
    done = Learner().embed(opening.inputs(args), args.out, test=test)
    vectors = f"{count(done['examples'], 'vector')} of width {done['width']}"
    show(done, f"Wrote {vectors} to {args.out}; {done['skipped']:,} skipped.", args.json)


def _cells(example: Example) -> dict[str, Any]:
    """Beside the cells of a row, `learn` would take a source for one more of them."""
    item, source = example.example, {"source": example.source} if example.source else {}
    if isinstance(item, dict):
        return item
    if item is None:
        return source
    return {"text": item} | source if isinstance(item, str) else {"path": str(item)}
