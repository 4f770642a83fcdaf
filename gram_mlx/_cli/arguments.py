"""The whole command line. It imports nothing heavy, so that `--help` is quick."""

import argparse
from argparse import ArgumentParser as Parser
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gram_mlx import __version__
from gram_mlx._data.readers import CHOICES

BACKENDS = ("auto", "mlx", "native", "blas")
DROPPED_TOO_FAR = 3
_CREATED = "the model's file, which is created if it is absent"
_JSON_LINES = "write JSON Lines, not CSV"

#: Adds a command's arguments. Its name is the command's, and its docstring describes that.
Declare = Callable[[Parser], None]


class _Command(NamedTuple):
    job: str
    summary: str
    #: The function of this package that takes the arguments, and may return an exit status.
    run: str
    declare: Declare


_COMMANDS: dict[str, _Command] = {}


class _MainParser(Parser):
    def format_help(self) -> str:
        """argparse cannot group commands."""
        lines = ["usage: gram-mlx [--version] COMMAND ...    Each command has a --help.", ""]
        last = None
        for name, (job, summary, *_) in _COMMANDS.items():
            lines.append(f"{'' if job == last else job:<9}{name:<15}{summary}")
            last = job
        return "\n".join([*lines, ""])


def build_parser() -> Parser:
    # An abbreviation that works today would break on the day a similar flag is added.
    parser = _MainParser(prog="gram-mlx", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(
        metavar="COMMAND", required=True, parser_class=Parser, prog="gram-mlx"
    )
    for name, (*_, run, declare) in _COMMANDS.items():
        command = commands.add_parser(name, description=declare.__doc__, allow_abbrev=False)
        declare(command)
        if {"model", "models"} & {action.dest for action in command._actions}:
            command.add_argument(
                "--backend", choices=BACKENDS, help="what computes (default: auto)"
            )
        command.set_defaults(run=run)
    parser.set_defaults(commands=commands.choices)
    return parser


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = build_parser()
    args, rest = parser.parse_known_args(argv)
    # argparse leaves over the inputs that follow a flag, as in `forget MODEL --yes photo.jpg`.
    if rest and (not hasattr(args, "inputs") or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        args.inputs = [*(args.inputs or ()), *rest]
    return args


def _command(job: str, summary: str, run: str) -> Callable[[Declare], Declare]:
    def register(declare: Declare) -> Declare:
        _COMMANDS[declare.__name__.replace("_", "-")] = _Command(job, summary, run, declare)
        return declare

    return register


@_command("teach", "give classes of texts from their names alone", "teach.describe")
def describe(parser: Parser) -> None:
    """Give a model of texts classes or tags from their names, or from descriptions of them."""
    add = parser.add_argument
    _add_model(parser, _CREATED)
    add(
        "classes",
        nargs="+",
        metavar="NAME[=TEXT]",
        help="a class or tag, and what it is about. Repeat a name for several texts. They replace "
        "those that it had, so NAME= leaves it none",
    )
    _add_task(parser)
    add("--encoder", metavar="NAME", help="a hub name or folder")
    _add_settings(parser, may_keep_none=True)
    _add_dry_run(parser)
    _add_json(parser)


@_command("teach", "create a model, or add examples and new classes", "teach.learn")
def learn(parser: Parser) -> None:
    """Create a model, or teach it more examples and new classes."""
    _add_model(parser, _CREATED)
    _add_inputs(parser)
    _add_settings(parser, may_keep_none=True)
    parser.add_argument("--dry-run", action="store_true", help="only show how the inputs are read")
    _add_json(parser)


@_command("teach", "make a model follow its data", "teach.sync")
def sync(parser: Parser) -> None:
    """Make a model follow its data: add the new, remove what is gone, move the relabelled."""
    _add_model(parser, _CREATED)
    _add_inputs(parser)
    _add_settings(parser, may_keep_none=False)
    _add_confirmation(parser)
    _add_json(parser)


@_command("teach", "give examples other labels", "teach.correct")
def correct(parser: Parser) -> None:
    """Give examples that a model keeps other labels, by their ids."""
    _add_model(parser)
    parser.add_argument(
        "pairs",
        nargs="+",
        metavar="ID LABEL",
        help='an id and its label: a class, tags as "a,b" or "[]", or numbers as 4.5 or "[1, 2]"',
    )
    _add_dry_run(parser)
    _add_json(parser)


@_command("teach", "take out examples, or a whole class", "teach.forget")
def forget(parser: Parser) -> None:
    """Take examples, or a whole class, out of a model as if it had never seen them."""
    add = parser.add_argument
    _add_model(parser)
    _add_inputs(parser, needed=False, labels=False)
    add("--label", dest="whole_class", metavar="LABEL", help="forget this whole class")
    add(
        "--id",
        dest="ids",
        action="append",
        metavar="ID",
        help="forget the example with this id; may be repeated",
    )
    add("--keep-last", type=int, metavar="N", help="forget all but the N learned or corrected last")
    add("--ignore-missing", action="store_true", help="pass over what the model does not hold")
    _add_confirmation(parser)
    _add_json(parser)


@_command("use", "label new examples", "use.predict")
def predict(parser: Parser) -> None:
    """Label new examples, and write CSV: id, label, probability, runner_up, unsure."""
    add = parser.add_argument
    _add_model(parser)
    _add_inputs(parser, labels=False, carry=True)
    add("--top", type=int, metavar="K", help="add the K likeliest labels")
    add(
        "--window",
        type=float,
        metavar="SECONDS",
        help="predict sounds in windows of this length (default: 5, for sounds of over 30)",
    )
    add("--out", metavar="FILE", help="write here, not to stdout")
    add("--sort-into", metavar="DIR", help="copy each file into a folder of DIR for its class")
    add("--link", action="store_true", help="with --sort-into: link, and not copy")
    _add_json(parser, _JSON_LINES)


@_command("use", "label and correct on a page, and answer programs", "serve.run")
def serve(parser: Parser) -> None:
    """Label, correct and question a model on a page, and answer programs in JSON."""
    _add_model(parser, _CREATED)
    _add_inputs(parser, needed=False, labels=False)
    parser.usage = "%(prog)s MODEL [POOL ...] [options]"
    add = parser.add_argument_group("the server").add_argument
    add("--port", type=int, default=8765, metavar="P", help="default: 8765; 0 takes a free one")
    add("--host", default="127.0.0.1", help="where to listen (default: on this machine only)")
    add(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="another name by which it is reached, as through a proxy; may be repeated",
    )
    _add_task(parser)
    _add_settings(parser, may_keep_none=True)


@_command("use", "show the examples behind an answer", "use.explain")
def explain(parser: Parser) -> None:
    """Say why: list the learned examples that voted most for each answer, and for the runner-up."""
    _add_model(parser)
    _add_inputs(parser, labels=False)
    parser.add_argument(
        "--top", type=int, default=5, metavar="K", help="votes for each label (default 5)"
    )
    _add_json(parser, "write JSON Lines")


@_command("use", "search a pool for more of a kind", "use.find")
def find(parser: Parser) -> None:
    """Search unlabelled examples for more like some others, or for one class, and write CSV."""
    _add_model(parser, "the model's file, which with --like need not exist")
    _add_inputs(parser, labels=False, carry=True)
    wanted = parser.add_mutually_exclusive_group()
    wanted.add_argument(
        "--like",
        action="append",
        metavar="INPUT",
        help="a text or phrase, a picture, or a file of examples; may be repeated",
    )
    wanted.add_argument(
        "--label", dest="wanted", metavar="NAME", help="a class, tag or target of the model"
    )
    parser.add_argument("--count", type=int, default=20, metavar="N", help="how many (default 20)")
    _add_json(parser, _JSON_LINES)


@_command("improve", "estimate accuracy, and list labels that look wrong", "improve.audit")
def audit(parser: Parser) -> None:
    """Estimate accuracy with no test set, and list the labels that look wrong."""
    _add_model(parser)
    _add_inputs(parser, needed=False)
    _add_report(parser)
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


@_command("improve", "test a model on labelled examples", "improve.evaluate")
def evaluate(parser: Parser) -> None:
    """Test a model on labelled examples: list its mistakes, and what an older one did better."""
    add = parser.add_argument
    _add_model(parser)
    _add_inputs(parser)
    add("--against", metavar="OLD", help="an older model to compare with")
    add(
        "--max-drop",
        type=float,
        metavar="POINTS",
        help=f"exit with status {DROPPED_TOO_FAR} if a class loses more percentage points",
    )
    _add_report(parser)


@_command("improve", "choose what to label next", "improve.suggest")
def suggest(parser: Parser) -> None:
    """Choose what to label next, as a CSV for `learn` to take back with its labels filled in."""
    add = parser.add_argument
    _add_model(parser, "the model's file, which need not exist yet")
    _add_inputs(parser, labels=False, carry=True)
    add("--count", type=int, default=50, metavar="N", help="how many (default 50)")
    add(
        "--no-random",
        dest="random",
        action="store_false",
        help="draw none at random, which leaves the audit too low",
    )
    add("--out", metavar="FILE", help="write here, not to stdout")
    _add_json(parser, _JSON_LINES)


@_command("manage", "show classes, encoder and settings", "manage.info")
def info(parser: Parser) -> None:
    """Show a model's classes, encoder and settings."""
    _add_model(parser)
    _add_json(parser)


@_command("manage", "list the examples that a model keeps", "manage.examples")
def examples(parser: Parser) -> None:
    """List the examples that a model keeps, as CSV: id, label and, if it is kept, the input."""
    _add_model(parser)
    _add_json(parser, _JSON_LINES)


@_command("manage", "rename or join classes", "manage.relabel")
def relabel(parser: Parser) -> None:
    """Rename a class or a tag, join it with another, or drop a tag. No examples are needed."""
    add = parser.add_argument
    _add_model(parser)
    add("old", metavar="OLD", help="the class or tag")
    new = add("new", metavar="NEW", type=_label, help="its new name, or the one that it joins")
    new.required = False  # With nargs="?", argparse would miss a name that follows a flag.
    add("--drop", action="store_true", help="in place of NEW: take the tag off every example")
    _add_dry_run(parser)
    _add_json(parser)
    parser.set_defaults(refuse=parser.error)


@_command("manage", "add models together", "manage.merge")
def merge(parser: Parser) -> None:
    """Add models together, into the model of all their examples."""
    add = parser.add_argument
    add("out", metavar="OUT", help="a new file, or one of the models")
    add("models", nargs="+", metavar="MODEL", help="two or more; the first gives alpha and balance")
    _add_dry_run(parser)
    _add_json(parser)


@_command("manage", "change the size, gamma or encoder", "manage.rebuild")
def rebuild(parser: Parser) -> None:
    """Learn a model's own examples again, with another R, gamma or encoder."""
    _add_model(parser)
    group = parser.add_argument_group("settings; those that are left out stay as they are")
    _add_feature_map(group)
    group.add_argument(
        "--encoder", metavar="NAME", help="a hub name or folder; the model must keep its inputs"
    )
    _add_dry_run(parser)
    _add_json(parser)


@_command("manage", "keep no examples in the file", "manage.drop_examples")
def drop_examples(parser: Parser) -> None:
    """Drop the examples that a model keeps, for good. It predicts and learns as before."""
    _add_model(parser)
    _add_dry_run(parser)
    _add_json(parser)


@_command("manage", "write a small file that only predicts, or ONNX", "manage.export")
def export(parser: Parser) -> None:
    """Write a small copy of a model that predicts the same, but cannot learn, or an ONNX graph."""
    add = parser.add_argument
    _add_model(parser)
    add("out", metavar="OUT", help="a new file, or an earlier export; *.onnx for ONNX")
    add(
        "--with-encoder",
        action="store_true",
        help="write a folder that takes raw texts or pictures, in Python or Node",
    )
    add("--int8", action="store_true", help="store that encoder in 8 bits")
    _add_json(parser)


@_command("other", "save the vectors of some inputs", "manage.embed")
def embed(parser: Parser) -> None:
    """Save the vectors of pictures or texts, for `experiment`, `learn` or your own code."""
    add = parser.add_argument
    _add_inputs(parser)
    add("--out", required=True, metavar="FILE.npz", help="the file to write")
    add("--test", metavar="INPUT", help="held-out examples: write x_train and x_test, not x")
    _add_json(parser)


@_command("other", "run the class-incremental experiment", "experiment.run")
def experiment(parser: Parser) -> None:
    """Compare task-by-task learning with the joint fit and other heads."""
    add = parser.add_argument
    add(
        "features",
        nargs="?",
        type=Path,
        metavar="FEATURES.npz",
        help="x_train, y_train, x_test and y_test, or x and y (default: scikit-learn's digits)",
    )
    add(
        "--out",
        required=True,
        type=Path,
        metavar="DIR",
        help="folder for the results; an interrupted run in it is resumed",
    )
    add(
        "--preset",
        choices=["default", "original"],
        help="the classifier's default settings, or the original protocol's (default: default)",
    )
    add(
        "--components",
        dest="n_components",
        type=int,
        metavar="R",
        help="number of random features (default: 10000, or 1000 on the digits)",
    )
    add(
        "--tasks",
        type=_tasks,
        metavar="N",
        help="number of tasks, or classes in each, as in 50,25,25 (default: up to 10 tasks)",
    )
    add("--seeds", type=int, metavar="N", help="number of seeds (default: 3)")
    add(
        "--redraw",
        action="store_true",
        help="run nothing: make the report and pictures again from DIR/metrics.json",
    )
    add("--json", action="store_true", help="print the metrics, not the report")
    add(
        "--class-order",
        type=_seed_or_file,
        metavar="ORDER",
        help="a seed such as 1993, or a file that lists the classes (default: drawn by each seed)",
    )
    add(
        "--blurry",
        type=int,
        metavar="PERCENT",
        help="share of each class's rows that come in other tasks (default: 0)",
    )
    add("--orders", type=int, metavar="N", help="task orders a seed (default: 4)")
    add("--baselines", metavar="NAMES", help="all, or any of ranpac,acil,slda,logistic")
    add("--backend", choices=BACKENDS, help="the Gram learner's back end (default: auto)")
    add("--figures", default="png", metavar="FORMATS", help="any of png,pdf,svg (default: png)")


@_command("other", "check this machine's back ends", "doctor.run")
def doctor(parser: Parser) -> None:
    """Check that each back end on this machine is exact, and how fast it is."""
    _add_json(parser)


# What several commands share, so that it means the same everywhere


def _add_model(parser: Parser, meaning: str = "the model's file") -> None:
    parser.add_argument("model", metavar="MODEL", help=meaning)


def _add_task(group: Any) -> None:
    meaning = "what a new model predicts (default: classes)"
    group.add_argument("--task", choices=CHOICES["task"], help=meaning)


def _add_json(parser: Parser, meaning: str = "print the result as JSON") -> None:
    parser.add_argument("--json", action="store_true", help=meaning)


def _add_inputs(
    parser: Parser, *, needed: bool = True, labels: bool = True, carry: bool = False
) -> None:
    parser.add_argument(
        "inputs",
        nargs="+" if needed else "*",
        metavar="INPUT",
        help="pictures, sounds, a folder of those or of texts, a table (.csv, .tsv, .txt, .json, "
        ".jsonl, .xlsx, .parquet), vectors (.npz, .npy, .safetensors), or - for standard input",
    )
    # With every flag for reading in it, the usage line would fill a screen.
    parser.usage = f"%(prog)s {' '.join(_positionals(parser))} [options]"
    group = parser.add_argument_group("reading the inputs")
    add = group.add_argument
    add("--text", dest="literal", action="store_true", help="the inputs are the texts themselves")
    add("--id-column", metavar="NAME", help="the column that names the examples")
    for flag, name, meaning in [
        ("--text-column", "text_column", "a column of texts"),
        ("--label-column", "label_columns", "the column of labels"),
        ("--use-column", "use_columns", "a column to learn from, of any kind"),
        ("--ignore-column", "ignore_columns", "a column to leave out"),
        *([("--carry", "carry", "a column to copy to the output")] if carry else []),
    ]:
        add(flag, dest=name, action="append", metavar="NAME", help=f"{meaning}; may be repeated")
    add("--all-columns", action="store_true", help="learn from every column but ids and labels")
    add(
        "--role",
        dest="roles",
        action="append",
        type=_role,
        metavar="COLUMN=ROLE",
        help="a column's role, such as zip=category; may be repeated",
    )
    add("--media-folder", metavar="FOLDER", help="where the files are that a table names")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    if labels:
        add("--label", type=_label, help="one label for all the examples")
        add("--label-file", metavar="FILE", help="the labels of the vectors")
        _add_task(group)
    add("--encoder", metavar="NAME", help="a hub name or folder; for vectors, what made them")
    add(
        "--prefix",
        metavar="TEXT",
        help="what a new model puts before each text, as some encoders need (default: the "
        'encoder\'s own classification prompt; "" for none)',
    )
    add("--no-cache", dest="cache", action="store_false", help="leave the embedding cache alone")

    add = parser.add_argument_group("if a message asks (docs/reference/inputs.md)").add_argument
    add("--encoding", metavar="NAME")
    add("--delimiter", metavar="MARK")
    add("--header", action=argparse.BooleanOptionalAction)
    add("--quotes", action=argparse.BooleanOptionalAction)
    add("--decimal", choices=CHOICES["decimal"])
    add("--tag-separator", metavar="MARK")
    add("--blank-tags", choices=CHOICES["blank_tags"])
    add("--class-level", type=int, metavar="N")


def _positionals(parser: Parser) -> list[str]:
    forms = {"+": "{} ...", "*": "[{} ...]"}
    actions = [action for action in parser._actions if not action.option_strings]
    return [forms.get(str(action.nargs), "{}").format(action.metavar) for action in actions]


def _role(text: str) -> tuple[str, str]:
    column, _, role = text.rpartition("=")
    if not column:
        raise argparse.ArgumentTypeError("give a column and its role, such as zip=category")
    return column, role


def _label(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("a label cannot be blank")
    return text


def _add_settings(parser: Parser, *, may_keep_none: bool) -> None:
    new = parser.add_argument_group("settings of a new model")
    _add_feature_map(new)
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


def _add_feature_map(group: Any) -> None:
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


def _add_dry_run(parser: Parser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="only say what would change")


def _add_confirmation(parser: Parser) -> None:
    _add_dry_run(parser)
    parser.add_argument(
        "--yes",
        dest="confirm",
        action="store_true",
        help="do not ask before a class, or most of the model, goes",
    )


def _add_report(parser: Parser) -> None:
    parser.add_argument("--report", metavar="FILE.html", help="write a page to look at")
    _add_json(parser)


def _tasks(text: str) -> int | list[int]:
    try:
        numbers = [int(part) for part in text.rstrip(", ").split(",")]
    except ValueError:
        message = f"{text!r} is neither a number of tasks nor a list such as 50,25,25"
        raise argparse.ArgumentTypeError(message) from None
    return numbers if len(numbers) > 1 else numbers[0]


def _seed_or_file(text: str) -> int | Path:
    return int(text) if text.isdecimal() else Path(text)
