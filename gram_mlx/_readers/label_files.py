"""The labels of vectors, from the file that --label-file names."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from gram_mlx._readers import names
from gram_mlx._readers.array_files import list_arrays
from gram_mlx._readers.examples import listing
from gram_mlx._readers.grids import SAMPLE_ROWS, Grid
from gram_mlx._readers.options import Options
from gram_mlx._readers.text_files import File


@dataclass
class LabelFile:
    """An .npy, a label a line, or a table with a column of labels and perhaps one of ids."""

    file: File
    options: Options
    open_grid: Callable[[File, Options], Grid]

    def __call__(self, rows: int, ids: list[str] | None) -> tuple[np.ndarray, list[str] | None]:
        file, options = self.file, self.options
        if file.suffix == ".npy":
            return list_arrays(file.path)[0]["x"].read(), None
        if file.suffix not in (".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet"):
            file.suffix = ".txt"
        if file.suffix in (".txt", ".csv", ".tsv"):
            lines = "".join(file.lines()).rstrip().split("\n")
            if lines == [""]:
                raise ValueError(f"{file.name} is empty. Give it one label a line.")
            if len(lines) == rows and not options.label_columns:
                return self._plain(lines), None
            options = replace(options, header=len(lines) > rows)
        return self._column(self.open_grid(file, options), ids)

    def _plain(self, lines: list[str]) -> np.ndarray:
        for mark in ",;\t| ":
            columns = list(zip(*(line.split(mark) for line in lines), strict=False))
            sizes = [len(set(column)) for column in columns]
            if len(sizes) > 1 and max(sizes) == len(lines) > min(sizes) and len(lines) > 2:
                raise ValueError(
                    f"{self.file.name} has several columns, as in {lines[0][:40]!r}. Give the "
                    "place of the labels, such as --label-column 2, or one label a line."
                )
        if names.plain(lines[0]) in names.LABELS and lines.count(lines[0]) == 1 < len(lines) - 2:
            raise ValueError(f"{self.file.name} has a header, and so one label too few")
        quoted = self.file.suffix == ".csv"
        return np.array([_unquoted(line) if quoted else line for line in lines])

    def _column(self, grid: Grid, ids: list[str] | None) -> tuple[np.ndarray, list[str] | None]:
        header, name = list(map(names.plain, grid.header)), self.file.name
        wanted = list(map(names.plain, self.options.label_columns))
        places = [at for at, column in enumerate(header) if column in (wanted or names.LABELS)]
        places = places or ([0] if len(header) == 1 and header[0] in {"y", *names.TAGS} else [])
        if len(places) != max(1, len(wanted)):
            raise ValueError(
                f"{name} has not one line for each vector, and it is unclear which of "
                f"{listing(grid.header)} holds the labels. Name it with --label-column."
            )
        table = [cells for _, cells in grid.rows()]
        for at in (at for at in range(len(header)) if at not in places):
            keys = [cells[at] for cells in table]
            if ids and sorted(keys) == sorted(ids) and len(set(ids)) == len(ids):
                by_id = dict(zip(keys, table, strict=True))
                table = [by_id[key] for key in ids]
                break
            first = [int(key) for key in islice(keys, SAMPLE_ROWS) if key.isdecimal()]
            if names.ROWS.fullmatch(header[at]) and header[at] and (ids or first != sorted(first)):
                raise ValueError(
                    f"the rows of {name} may not be in the order of the vectors, to judge by "
                    f"{grid.header[at]!r}. Save the same ids beside the vectors as ids, or sort "
                    "the rows and remove that column."
                )
        labels = np.array([[cells[at] for at in places] for cells in table])
        is_named = len(places) > 1 or self.options.task == "numbers"
        return labels, [grid.header[at] for at in places] if is_named else None


def _unquoted(line: str) -> str:
    is_quoted = len(line) > 1 and line[0] == line[-1] == '"'
    return line[1:-1].replace('""', '"') if is_quoted else line
