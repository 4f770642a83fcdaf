"""The exports of Label Studio, Prodigy, doccano and Roboflow, and the sheet that `suggest` writes.

Each becomes a plain table, with a row for each example and a column for each question.
"""

import ast
import base64
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from gram_mlx._data.readers.examples import listing, warn
from gram_mlx._data.readers.grids import Grid, Row
from gram_mlx._data.readers.options import Options
from gram_mlx._data.tables import names
from gram_mlx._data.tables.cells import Cell, as_text

Record = dict[str, Any]
Records = Callable[[], Iterator[tuple[int, Record]]]  # numbered, and read anew at each call

# What Label Studio adds to each row of its CSV and JSON-MIN exports.
_ANNOTATION = {"id", "annotation_id", "annotator", "lead_time"}
_BOOKKEEPING = {*_ANNOTATION, "created_at", "updated_at", "agreement"}
_ANSWER = re.compile(r"""\[?\{\s*["'](choices|taxonomy|rating|number)["']""")
_TIE = object()
ROBOFLOW = "_classes.csv"


@dataclass
class Export:
    records: Records
    bookkeeping: Collection[str] = ()
    blank_is_gap: bool = False
    whole: Collection[str] = ()  # keys whose objects are one answer, not several columns


def from_records(name: str, records: Records, options: Options) -> Export:
    """JSON records as their tool meant them. The first one tells which tool that is."""
    _, first = next(records(), (0, {}))
    if isinstance(first.get("data"), dict) and isinstance(first.get("annotations"), list):
        return _label_studio(name, records, options)
    if first.keys() >= _ANNOTATION:  # JSON-MIN, which `from_table` then takes like the CSV
        whole = {key for _, record in records() for key in record if _answers(record[key])}
        return Export(records, whole=whole)
    if "_input_hash" in first and "answer" in first:
        return _prodigy(name, records, options)
    is_doccano = "Comments" in first or first.keys() - {"text", "data"} == {"id", "label"}
    if is_doccano and isinstance(first.get("label"), list):
        return _doccano(name, records, options)
    return Export(records)


def from_table(name: str, grid: Grid, options: Options) -> Grid:
    """A table of any format as its tool meant it. The header tells which tool that is."""
    if {*grid.header} >= _ANNOTATION:
        return _label_studio_table(name, grid, options)
    if os.path.basename(name) == ROBOFLOW:
        return _roboflow(grid, options)
    if {"id", "label", "Comments"} <= {*grid.header} and grid.delimiter:
        return _doccano_table(grid, options)
    return _suggestions(grid)


def answer_cell(answers: Iterable[str], options: Options) -> Cell:
    """One cell for the answers to a question. Tags are a list, since one may hold a comma."""
    found = sorted(set(answers))
    return found if len(found) > 1 or (found and options.task == "tags") else "".join(found) or None


def plain_answer(cell: Cell, options: Options) -> Cell:
    """The cell for an answer that Label Studio wrote as an object. Any other stays as it is."""
    value = cell
    if isinstance(cell, str) and _ANSWER.match(cell):
        for parse in (ast.literal_eval, json.loads):  # older releases write Python's repr in a CSV
            with suppress(ValueError, SyntaxError, RecursionError):
                value = parse(cell)
    return answer_cell(_answers(value), options) or cell


def _answers(value: Any) -> list[str]:
    """The answers in a result's value, or in a list of those, that are about the whole example."""
    if isinstance(value, list):
        return [answer for part in value if isinstance(part, dict) for answer in _answers(part)]
    if not isinstance(value, dict) or {"start", "x"} & value.keys():  # a span or a box
        return []
    lists = [value[key] for key in ("choices", "taxonomy") if isinstance(value.get(key), list)]
    found = [answer for answers in lists for answer in answers]
    found += [value[key] for key in ("rating", "number") if value.get(key) is not None]
    return [" / ".join(map(str, x)) if isinstance(x, list) else str(x) for x in found]


def _majority(votes: Iterable[Cell]) -> Cell:
    """The answer that most annotators gave: None if none answered, or else perhaps `_TIE`."""
    given = [vote for vote in votes if vote is not None]
    texts = list(map(as_text, given))
    top = Counter(texts).most_common(2)
    if len(top) == 2 and top[0][1] == top[1][1]:
        return _TIE
    return given[texts.index(top[0][0])] if top else None


def _warn_of_ties(name: str, ties: dict[str, list[int]], options: Options) -> None:
    """``ties`` has the numbers of the rows that are disputed, by question."""
    wanted = set(map(names.plain, options.label_names))
    for question, rows in ties.items():
        if options.reads_labels and (not wanted or wanted & {names.plain(question), "label"}):
            warn(
                f"the annotators of {name} disagree about {question!r} in {len(rows):,} of its "
                f"examples, which therefore have no label: {listing(rows, 5)}. Settle them in "
                "the labelling tool, and export again."
            )


def _label_studio(name: str, tasks: Records, options: Options) -> Export:
    """The full JSON export, which has a task's data and all of its annotations in one record."""
    is_number: dict[str, bool] = {}  # for each question

    def answered(number: int, task: Record) -> dict[str, Cell]:
        votes, truths = defaultdict[str, list[Cell]](list), defaultdict[str, list[Cell]](list)
        try:
            for annotation in task["annotations"]:
                for result in [] if annotation.get("was_cancelled") else annotation["result"]:
                    if answers := _answers(result.get("value")):
                        question = result.get("from_name", "label")
                        is_number[question] = bool({"rating", "number"} & result["value"].keys())
                        given = truths if annotation.get("ground_truth") else votes
                        given[question].append(answer_cell(answers, options))
            task["data"].keys()
        except (AttributeError, KeyError, TypeError):
            raise ValueError(f"{name}, record {number}, is not a task of Label Studio") from None
        return {question: _majority(cells) for question, cells in (votes | truths).items()}

    ties = defaultdict[str, list[int]](list)
    for number, task in tasks():
        for question, cell in answered(number, task).items():
            if cell is _TIE:
                ties[question].append(number)
    columns = _question_columns(name, is_number, options)
    _warn_of_ties(name, ties, options)

    def records() -> Iterator[tuple[int, Record]]:
        for number, task in tasks():
            answers = answered(number, task)
            answers = {question: x for question, x in answers.items() if x is not _TIE}
            cells = {column: answers.get(question) for question, column in columns.items()}
            yield number, {"id": task.get("id"), **task["data"], **cells}

    # The answers to other questions will not be there at prediction, so they are no features.
    return Export(records, {*columns.values()} - {"label"}, blank_is_gap=True)


def _question_columns(name: str, is_number: dict[str, bool], options: Options) -> dict[str, str]:
    """The column of each question: its own name, or "label" for the one that is meant."""
    columns = {question: question for question in is_number}
    if {*map(names.plain, options.label_names)} - {"label"} or "label" in columns:
        return columns
    found = [one for one in columns if is_number[one] == (options.task == "numbers")] or [*columns]
    found = [one for one in found if names.plain(one) in names.LABELS] or found
    if len(found) > 1 and options.needs_labels:
        raise ValueError(
            f"{name} answers several questions: {listing(found)}. Name the one to learn with "
            "`label_columns`."
        )
    return columns | {found[0] if len(found) == 1 else "": "label"}


def _label_studio_table(name: str, grid: Grid, options: Options) -> Grid:
    """The CSV and JSON-MIN exports, which have a row for each annotation of a task."""
    task_id = grid.header.index("id")
    bookkeeping = {at for at, column in enumerate(grid.header) if column in _BOOKKEEPING}

    def tasks() -> Iterator[Row]:
        for _, run in groupby(grid.rows(), lambda row: as_text(row[1][task_id]) or row[0]):
            numbers, rows = zip(*run, strict=True)
            yield numbers[0], [agreed(*column) for column in enumerate(zip(*rows, strict=True))]

    def agreed(at: int, cells: Sequence[Cell]) -> Cell:
        return cells[0] if at in bookkeeping else _majority(plain_answer(x, options) for x in cells)

    ties = defaultdict[str, list[int]](list)
    for number, cells in tasks():
        for column in (column for column, x in zip(grid.header, cells, strict=True) if x is _TIE):
            ties[column].append(number)
    _warn_of_ties(name, ties, options)

    def rows() -> Iterator[Row]:
        return ((number, [None if x is _TIE else x for x in cells]) for number, cells in tasks())

    return replace(grid, rows=rows, bookkeeping=bookkeeping, blank_is_gap=True)


def _prodigy(name: str, records: Records, options: Options) -> Export:
    """A record either chooses labels, or accepts or rejects one. Those of one text are joined."""

    def key(record: Record) -> tuple[str, int]:
        # Prodigy's hash has 32 bits, so two texts of a large file may share it.
        return str(record.get("_input_hash")), hash(str(_prodigy_input(record)))

    votes = defaultdict[tuple[str, int], list[tuple[str | None, str]]](list)
    first_rows: dict[tuple[str, int], int] = {}
    for number, record in records():
        first_rows.setdefault(key(record), number)
        answer, chosen, label = record.get("answer"), record.get("accept"), record.get("label")
        if isinstance(chosen, list) and answer == "accept":
            votes[key(record)].append((None, json.dumps(sorted(map(str, chosen)))))
        elif chosen is None and label is not None and answer in ("accept", "reject"):
            accepted = [str(label)] if answer == "accept" else []
            votes[key(record)].append((str(label), json.dumps(accepted)))

    labels: dict[int, list[str] | None] = dict.fromkeys(first_rows.values())
    ties = []
    for text, given in votes.items():
        questions = {question for question, _ in given}
        agreed = [_majority(vote for asked, vote in given if asked == one) for one in questions]
        if _TIE in agreed:
            ties.append(first_rows[text])
        else:
            labels[first_rows[text]] = sorted({x for v in agreed if v for x in json.loads(v)})
    _warn_of_ties(name, {"label": ties} if ties else {}, options)

    def joined() -> Iterator[tuple[int, Record]]:
        for number, record in records():
            if labels.get(number, False) is not False:
                yield number, _prodigy_input(record) | {"label": labels[number]}

    return Export(joined, blank_is_gap=True)


def _prodigy_input(record: Record) -> Record:
    """A picture or a sound is a path or a data URI, and its "text" is only the file's name."""
    for key in ("image", "audio"):
        if isinstance(value := record.get(key), str):
            start, _, data = value.partition(";base64,")
            is_inline = start.startswith("data:") and data
            return {key: base64.b64decode(data) if is_inline else value}
    return {"text": record.get("text")}


def _roboflow(grid: Grid, options: Options) -> Grid:
    """After the file's name comes a column of 0 and 1 for each class."""

    def rows() -> Iterator[Row]:
        for number, (file, *ticks) in grid.rows():
            pairs = zip(grid.header[1:], ticks, strict=True)
            found = [name for name, tick in pairs if tick == "1" and name != "Unlabeled"]
            yield number, [file, answer_cell(found, options)]

    return Grid(["filename", "label"], rows, blank_is_gap=True)


def _doccano_table(grid: Grid, options: Options) -> Grid:
    """Its CSV joins a row's labels with #."""
    at = grid.header.index("label")

    def rows() -> Iterator[Row]:
        for number, cells in grid.rows():
            labels = answer_cell(re.split(r"(?<=[^#])#(?=[^#])", as_text(cells[at])), options)
            yield number, [*cells[:at], cells[at] and labels, *cells[at + 1 :]]

    return replace(grid, rows=rows, bookkeeping={grid.header.index("Comments")})


def _doccano(name: str, records: Records, options: Options) -> Export:
    """It writes [] both for an example that has no tags and for one that nobody has seen."""
    is_open = options.task == "tags" and options.reads_labels and options.blank_tags is None
    if is_open and (empty := sum(record.get("label") == [] for _, record in records())):
        warn(
            f"{empty:,} rows of {name} have [] for their tags, and count as having none. doccano "
            "also writes that for rows that are not tagged yet: to leave them out give "
            '`blank_tags="skip"`, or else `blank_tags="none"`.'
        )

    def tagged() -> Iterator[tuple[int, Record]]:
        return ((at, record | {"label": record.get("label") or None}) for at, record in records())

    return Export(tagged if options.blank_tags == "skip" else records, ["Comments"])


def _suggestions(grid: Grid) -> Grid:
    """The sheet that `suggest` wrote, if this is one. People may delete its "picked"."""
    places = {column.lower(): at for at, column in enumerate(grid.header)}
    # Where the user has a column of the same name, ours has a prefix.
    id_, guess, picked = (
        places.get(f"suggested_{column}", places.get(column))
        for column in ("id", "guess", "picked")
    )
    if id_ is None:
        return grid
    if picked is not None and next(grid.rows(), (0, grid.header))[1][picked] in ("random", "hard"):
        # The columns that `carry` named come last, unless somebody has moved ours.
        later = range(picked + 1, len(grid.header)) if id_ < picked else ()
        carried = [at for at in later if names.plain(grid.header[at]) not in names.LABELS]
        sheet = replace(grid, id=id_, picked=picked, bookkeeping={id_, picked, *carried})
    elif {"id", "label", "guess"} <= {*grid.header}:
        sheet = replace(grid, bookkeeping=set())
    else:
        return grid
    sheet.blank_is_gap = True
    sheet.bookkeeping |= set() if guess is None else {guess}
    return sheet
