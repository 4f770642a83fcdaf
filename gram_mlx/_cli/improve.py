"""The commands that say how good a model is, and what would make it better."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from gram_mlx._cli import opening
from gram_mlx._cli.arguments import DROPPED_TOO_FAR
from gram_mlx._cli.output import example_cells, note, show, write_records
from gram_mlx._data.readers.examples import listing
from gram_mlx._evaluation import report
from gram_mlx._learner.learner import Learner
from gram_mlx._learner.reading import files_read
from gram_mlx._learner.results import Info, Suggestion
from gram_mlx._system.outputs import check_output
from gram_mlx._system.wording import add_columns, count


def audit(args: argparse.Namespace) -> None:
    tunes = args.tune or args.tune_unsure is not None
    if args.save and not tunes:
        raise ValueError("--save needs --tune or --tune-unsure")
    _check_report(args.report)
    with opening.changing(args) if args.save else nullcontext(opening.load(args)) as learner:
        found = learner.audit(opening.inputs(args), tune=args.tune, tune_unsure=args.tune_unsure)
        if tunes and not args.save:
            unsaved = f"The tuning was not saved, so {args.model} does not give these figures yet."
            found = replace(found, notes=(*found.notes, f"{unsaved} Add --save to keep it."))
        if args.report:
            found.save_report(args.report)
        info = learner.info()
    settings = {"alpha": info.settings["alpha"]}
    if info.threshold is not None:
        settings["threshold"] = info.threshold
    show(found._as_json() | settings, str(found), args.json)
    if tunes:
        values = " and ".join(f"{name} {value:.3g}" for name, value in settings.items())
        ending = f"Saved in {args.model}." if args.save else "Add --save to keep that."
        note(f"Tuned, the model has {values}. {ending}")


def evaluate(args: argparse.Namespace) -> int:
    if args.max_drop is not None and not (args.against and 0 <= args.max_drop <= 100):
        raise ValueError("--max-drop takes 0 to 100 percentage points, and needs --against OLD")
    _check_report(args.report)
    found = opening.load(args).evaluate(opening.inputs(args), against=args.against)
    if args.report:
        found.save_report(args.report)
    result = found._as_json()
    show(result, str(found), args.json)
    if args.max_drop is not None:
        changes = result.get("per_class") or result.get("per_tag") or result.get("per_target", [])
        if falls := [each["label"] for each in changes if (each["gain"] or 0) < -args.max_drop]:
            note(f"Lost more than {args.max_drop:g} points: {listing(falls)}.")
            return DROPPED_TOO_FAR
    return 0


def suggest(args: argparse.Namespace) -> None:
    files = opening.inputs(args)
    if args.out is not None:  # An earlier sheet may hold labels that were filled in.
        check_output(args.out, [args.model, *files_read(files)])
    exists = os.path.lexists(args.model)
    if not exists:
        note(f"There is no model {args.model} yet, so the examples are picked for being varied.")
    learner = opening.load(args) if exists else Learner(**opening.backend(args))
    chosen = learner.suggest(files, args.count, random=args.random)
    if not args.json and any(_holds_media(each.example) for each in chosen):
        raise ValueError(
            "The pictures or sounds are stored inside the input, and a sheet can only name files. "
            "Label them with `gram-mlx serve`, or add --json for their ids."
        )
    records = _records(chosen, learner.info() if exists else None)
    if args.out is None:
        write_records(records, sys.stdout, args.json)
        return
    write_records(records, sheet := io.StringIO(), args.json)
    with open(args.out, "wb") as file:
        file.write(sheet.getvalue().encode(errors="backslashreplace"))
    note(f"Wrote {count(len(chosen), 'example')} to {args.out}. Fill in the labels, and learn it.")


def _check_report(path: str | None) -> None:
    """Before the work, so that a mistyped name costs nothing."""
    if path is None:
        return
    if not path.lower().endswith((".html", ".htm")):
        raise ValueError(f"--report writes a web page, so name it *.html, not {path}.")
    report.check_path(path)


def _holds_media(example: Any) -> bool:
    cells = example.values() if isinstance(example, dict) else [example]
    return any(isinstance(cell, bytes) for cell in cells)


def _records(chosen: Sequence[Suggestion], info: Info | None) -> list[dict[str, Any]]:
    examples = [
        example_cells(each.example, info.feature_names if info else None) for each in chosen
    ]
    blanks = dict.fromkeys(_label_columns(chosen[0].guess, info))
    taken = {name.lower() for name in [*examples[0], *blanks]}
    # The reader knows these three by their names, with or without the prefix.
    id_, guess, picked = (
        f"suggested_{name}" if name in taken else name for name in ("id", "guess", "picked")
    )
    return [
        add_columns(
            {id_: each.id, **cells, **blanks}
            | ({guess: each.guess} if info else {})
            | {picked: "random" if each.random else "hard"},
            {name: value for name, value in each.columns.items() if name not in cells},
            "input_",
        )
        for each, cells in zip(chosen, examples, strict=True)
    ]


def _label_columns(guess: Any, info: Info | None) -> Sequence[str]:
    if info is None or info.task != "numbers":
        return ["label"]
    if isinstance(guess, tuple) and not info.target_names:
        return [f"value_{at + 1}" for at in range(len(guess))]
    return info.target_names or ["label"]
