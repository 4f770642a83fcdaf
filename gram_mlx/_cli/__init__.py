"""The ``gram-mlx`` command.

Each command is a module of this package. Its docstring describes it, and it defines
``add_arguments(parser)`` and ``run(args) -> exit status``. All of them are imported to build
``--help``, so they import NumPy and everything heavier inside ``run``.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from gram_mlx import __version__
from gram_mlx._cli._messages import Messages

#: By job, each with its line of `--help`.
COMMANDS = {
    "teach": {
        "describe": "give classes of texts from their names alone",
        "learn": "create a model, or add examples and new classes",
        "sync": "make a model follow its data",
        "correct": "give examples other labels",
        "forget": "take out examples, or a whole class",
    },
    "use": {
        "predict": "label new examples",
        "serve": "label and correct on a page, and answer programs",
        "explain": "show the examples behind an answer",
        "find": "search a pool for more of a kind",
    },
    "improve": {
        "audit": "estimate accuracy, and list labels that look wrong",
        "evaluate": "test a model on labelled examples",
        "suggest": "choose what to label next",
    },
    "manage": {
        "info": "show classes, encoder and settings",
        "examples": "list the examples that a model keeps",
        "relabel": "rename or join classes",
        "merge": "add models together",
        "rebuild": "change the size, gamma or encoder",
        "drop-examples": "keep no examples in the file",
        "export": "write a small file that only predicts, or ONNX",
    },
    "other": {
        "embed": "save the vectors of some inputs",
        "experiment": "run the class-incremental experiment",
        "doctor": "check this machine's back ends",
    },
}

BACKENDS = ("auto", "mlx", "native", "blas")
FAILED = 1
# As a shell reports a process that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


class _Parser(argparse.ArgumentParser):
    def format_help(self) -> str:
        """argparse cannot group commands."""
        lines = [
            "usage: gram-mlx [--version] COMMAND ...    Each command has a --help.",
            "",
        ]
        for job, group in COMMANDS.items():
            for at, (name, summary) in enumerate(group.items()):
                lines.append(f"{'' if at else job:<9}{name:<15}{summary}")
        return "\n".join([*lines, ""])


def build_parser() -> argparse.ArgumentParser:
    # An abbreviation that works today would break on the day a similar flag is added.
    parser = _Parser(prog="gram-mlx", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(
        metavar="COMMAND", required=True, parser_class=argparse.ArgumentParser, prog="gram-mlx"
    )
    for name in (name for group in COMMANDS.values() for name in group):
        module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, description=summary, allow_abbrev=False)
        module.add_arguments(command)
        if {"model", "models"} & {action.dest for action in command._actions}:
            command.add_argument(
                "--backend", choices=BACKENDS, help="what computes (default: auto)"
            )
        command.set_defaults(run=module.run)
    parser.set_defaults(commands=commands.choices)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. A user's mistake is one line on stderr."""
    args = _parse(argv)
    messages = Messages(args.commands)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Whatever the locale: a label that it cannot spell must not fail a finished command.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with messages.shown():
            status: int = args.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("gram-mlx: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout again as it exits, and would report the same closed pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        messages.say("error", f"{place}{error.strerror or error}")
        return FAILED
    except MemoryError as error:
        messages.say("error", str(error) or "out of memory")
        return FAILED
    except (ValueError, ImportError, RuntimeError) as error:  # the last is a device's
        messages.say("error", error)
        return FAILED
    return status


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = build_parser()
    args, rest = parser.parse_known_args(argv)
    # argparse leaves over the inputs that follow a flag, as in `forget MODEL --yes photo.jpg`.
    if rest and (not hasattr(args, "inputs") or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        args.inputs = [*(args.inputs or ()), *rest]
    return args
