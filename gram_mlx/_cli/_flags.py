"""Arguments that several commands share, so that they mean the same everywhere."""

import argparse

from gram_mlx._data.readers import CHOICES


def add_model(parser: argparse.ArgumentParser, meaning: str = "the model's file") -> None:
    parser.add_argument("model", metavar="MODEL", help=meaning)


def add_json(parser: argparse.ArgumentParser, meaning: str = "print the result as JSON") -> None:
    parser.add_argument("--json", action="store_true", help=meaning)


def add_inputs(
    parser: argparse.ArgumentParser,
    *,
    needed: bool = True,
    labels: bool = True,
    carry: bool = False,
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
    add = parser.add_argument_group("reading the inputs").add_argument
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
        add("--label", type=label, help="one label for all the examples")
        add("--label-file", metavar="FILE", help="the labels of the vectors")
        add("--task", choices=CHOICES["task"], help="what a new model predicts (default: classes)")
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


def _positionals(parser: argparse.ArgumentParser) -> list[str]:
    forms = {"+": "{} ...", "*": "[{} ...]"}
    actions = [action for action in parser._actions if not action.option_strings]
    return [forms.get(str(action.nargs), "{}").format(action.metavar) for action in actions]


def _role(text: str) -> tuple[str, str]:
    column, _, role = text.rpartition("=")
    if not column:
        raise argparse.ArgumentTypeError("give a column and its role, such as zip=category")
    return column, role


def label(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("a label cannot be blank")
    return text
