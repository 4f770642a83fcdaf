"""What the commands that cannot be undone share: the dry run, the question, the list."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from gram_mlx._system.wording import table

if TYPE_CHECKING:
    from gram_mlx._learner.learner import Confirm
    from gram_mlx._learner.results import Change

EDITS_SHOWN = 20


def add_dry_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="only say what would change")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dry_run(parser)
    parser.add_argument(
        "--yes",
        dest="confirm",
        action="store_true",
        help="do not ask before a class, or most of the model, goes",
    )


def confirmation(args: argparse.Namespace) -> "Confirm | None":
    """Ask only a person who can see the question. For a script, the library's default holds."""
    if args.confirm:
        return True
    return _ask if all(each and each.isatty() for each in (sys.stdin, sys.stderr)) else None


def _ask(change: "Change") -> bool:
    from gram_mlx._learner.changes import large_loss

    if not (loss := large_loss(change)):
        return True
    print(f"This {loss}. Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise ValueError("Nothing was changed.")
    return True


def as_json(change: "Change") -> dict[str, Any]:
    return {
        "removed_classes": change.removed_classes,
        "edits": [{"id": name, "before": old, "after": new} for name, old, new in change.edits],
        "dry_run": not change.applied,
    }


def edit_lines(change: "Change") -> list[str]:
    """The first few edits, with losses first since they matter most."""
    edits = sorted(change.edits, key=lambda edit: (edit[2] is not None, edit[1] is None))
    rows = [_edit_row(*edit) for edit in edits[:EDITS_SHOWN]]
    lines = [table(rows)] if rows else []
    if len(edits) > len(rows):
        lines.append(f"and {len(edits) - len(rows):,} more, which --json lists")
    return lines


def _edit_row(name: str | None, old: Any, new: Any) -> list[str]:
    name = "(no id)" if name is None else name
    if new is None:
        return ["removed", name, _spelt(old)]
    if old is None:
        return ["added", name, _spelt(new)]
    return ["moved", name, f"{_spelt(old)} -> {_spelt(new)}"]


def _spelt(label: Any) -> str:
    if isinstance(label, tuple):
        return ", ".join(map(str, label)) or "(no tag)"
    return str(label)
