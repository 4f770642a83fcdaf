"""The examples of a table of any format. One pass finds its schema, and the next reads by it."""

import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._data.readers import checks
from gram_mlx._data.readers.columns import Columns, find_file
from gram_mlx._data.readers.examples import (
    BATCH_FILES,
    Examples,
    RowLabel,
    Skipped,
    Source,
    chunks,
    ids_and_sources,
    listing,
    rows_per_batch,
)
from gram_mlx._data.readers.grids import PART_ROWS, SAMPLE_ROWS, Grid, Part
from gram_mlx._data.readers.labels import Targets, types_of
from gram_mlx._data.readers.options import Options
from gram_mlx._data.tables import names
from gram_mlx._data.tables.blocks import MOST_SEPARATE_NUMBERS, Row, WideRow
from gram_mlx._data.tables.cells import as_text, tidy
from gram_mlx._data.tables.numbers import find_decimal_mark, parse_plain
from gram_mlx._data.tables.roles import (
    DATES,
    DAY_AND_MONTH,
    DIGIT_STRINGS,
    ROLES,
    CellError,
    ColumnReader,
    Profile,
    as_values,
    date_role,
    guess_role,
    read_vectors,
)
from gram_mlx._data.tables.schema import ENCODED, Schema

MAX_COLUMNS = 2000  # of whole rows, besides a run of numbers
#: Roles that the cells which a model keeps could not show again.
_LASTING = ("date-dmy", "date-mdy", "picture", "sound")


class TableSource(Source):
    carries = True
    schema: Schema

    def __init__(self, name: str, grid: Grid, options: Options):
        super().__init__(name, options)
        head = list(islice(grid.rows(), SAMPLE_ROWS))
        if not head:
            raise ValueError(f"{name} has no rows under its header. Add some examples.")
        # A short table is not read again.
        self._grid = grid if len(head) == SAMPLE_ROWS else replace(grid, rows=head.__iter__)
        self._columns = columns = Columns(name, grid, [cells for _, cells in head], options)
        # A cell in Python takes many times the room of a number in an array.
        self._batch_rows = rows_per_batch(16 * len(grid.header))
        if any(columns.holds[at] in ("files", "vectors") for at in columns.examples):
            self._batch_rows = min(self._batch_rows, BATCH_FILES)
        self._names = {at: tidy(grid.header[at]) for at in columns.examples}
        self._names |= {at: x for x, at in columns.remembered.items() if at is not None}
        self._carried = list(map(columns.find, options.carry))
        self._labels = columns.labels if options.reads_labels else []
        self._id, self._roles = columns.id, self._known_roles()
        self._targets = self._open_targets()
        self._warnings: list[str] = []
        self._left_out = dict.fromkeys(columns.ids, "numbers the rows")
        self.schema = self._find_schema(self._scan())
        role = next(iter(self._roles.values()))
        lone_kind = ENCODED[role].name if role in ENCODED else "vectors"
        self.kind = "rows" if columns.is_rows else lone_kind
        self._describe()

    def batches(self) -> Iterator[Examples]:
        self.skipped = Skipped()
        usable = map(self._usable, self._parts())
        read = (self._examples(part, labels) for part, labels in usable if labels)
        yield from map(Examples.join, chunks(read, max(1, self._batch_rows // PART_ROWS)))
        for number in sorted(self._grid.repeated_headers):
            self.skipped.add("the header again", self.source(number))

    def label_counts(self) -> Counter[RowLabel]:
        return self._label_counts

    def source(self, number: int) -> str:
        return f"{self.path}:{number}"

    def warnings(self) -> Iterator[str]:
        yield from self._warnings
        columns, options = self._columns, self.options
        if options.split == "test":
            yield from checks.unknown_categories(columns)
        elif options.labels == "required":
            yield from checks.guessed_label(columns)
            if self.kind == "text" and not (options.text_columns or columns.remembered):
                yield from checks.guessed_text(columns)
            if not columns.remembered:  # A model that remembers them has had this warning.
                yield from checks.unused(columns, (cells for _, cells in self._grid.rows()))

    # The first pass

    def _known_roles(self) -> dict[int, str]:
        """The roles that need no guess: those of the model, the user and the table's own types."""
        columns, schema = self._columns, self._columns.schema
        if not columns.is_rows:
            return {at: columns.lone_role(at) for at in columns.examples}
        roles = {at: "category" for at in columns.examples if at in self._grid.categories}
        for name, at in columns.remembered.items():
            role = schema.roles[name]
            if at is not None and (not columns.is_new or name in schema.given or role in _LASTING):
                roles[at] = role
        for at, role in columns.roles.items():
            if role not in ROLES:
                raise ValueError(f"There is no role {role!r}. `roles` takes {', '.join(ROLES)}.")
            if not columns.is_new and roles[at] != role and not {roles[at], role} <= {*DATES}:
                raise ValueError(
                    f"The model's first import gave {self._names[at]!r} the role {roles[at]}. "
                    "`sync` with all the data can change it."
                )
        return roles | columns.roles

    def _scan(self) -> dict[int, Profile]:
        """Count the labels, look for a column of ids, and profile the columns of a new model."""
        columns, old = self._columns, self._columns.schema
        for name, count in Counter(map(names.plain, self._names.values())).items():
            if count > 1:
                raise ValueError(
                    f"two columns of {self.path} have the same name, {name!r}. Rename one."
                )
        # A model keeps its categories as strings, whatever they were.
        kept = {at for at, name in self._names.items() if old.roles.get(name) == "category"}
        profiles = {
            at: Profile(name, self._is_typed and at not in kept)
            for at, name in self._names.items()
            if columns.is_rows and columns.is_new and self._roles.get(at, "number") == "number"
        }
        id_place = columns.names.index("id") if self._id is None and "id" in columns.names else None
        ids: list[str] = []
        self._label_counts: Counter[RowLabel] = Counter()
        types, blanks = set[type](), 0
        is_quick = not set(self._roles.values()) & ENCODED.keys()
        if is_quick and self.options.labels == "ignored" and not profiles and id_place is None:
            return {}  # There is nothing to find, and no slow encoding to spare from a late fault.
        for part in self._parts():
            for at, profile in profiles.items():
                profile.add(part.cells(at))
            ids += map(as_text, () if id_place is None else part.cells(id_place))
            part, labels = self._usable(part)
            self._label_counts.update(labels)
            if len(self._labels) == 1 and not self._targets.tag_names:
                types |= types_of(part.cells(self._labels[0]))
            if self._labels and () in labels:
                cells = zip(*map(part.cells, self._labels), strict=True)
                blanks += sum(all(cell is None for cell in row) for row in cells)
        for profile in profiles.values():
            profile.count()
        self.size, self.label_types = self._label_counts.total(), types or {str}
        counts_rows = any(ids == list(map(str, range(n, n + len(ids)))) for n in (0, 1))
        if all(ids) and len(set(ids)) == len(ids) and not counts_rows:
            self._id = id_place
        if blanks and not self.options.blank_tags:
            self._warnings.append(
                f"{blanks:,} rows of {self.path} have a blank for their tags, and count as having "
                'none. If they are not tagged yet, give `blank_tags="skip"`.'
            )
        return profiles

    @cached_property
    def _is_typed(self) -> bool:
        """Whether a string of digits is meant as one. Not if even the fractions are all strings."""
        if self._grid.delimiter:
            return False
        sample = [self._columns.values[at] for at in self._names]
        if any(type(cell) in (int, float) for cells in sample for cell in cells):
            return True
        return not any(number % 1 for cells in sample for number in parse_plain(cells) or ())

    def _find_schema(self, profiles: dict[int, Profile]) -> Schema:
        columns, grid, options, old = self._columns, self._grid, self.options, self._columns.schema
        given = {*columns.roles, *grid.categories} | self._guess_roles(profiles)
        for at, role in self._roles.items():
            if role == "date" and any(map(DAY_AND_MONTH.match, columns.texts(at))):
                self._roles[at] = date_role(cells[at] for _, cells in self._grid.rows())
        if not columns.is_new:
            return old
        roles = {self._names[at]: role for at, role in sorted(self._roles.items())}
        is_chosen = not columns.is_rows and (columns.chosen or options.ignore_columns)
        fixed = {*old.given, *(self._names.get(at, "") for at in given)}
        keeps_labels = options.label_columns or (columns.is_rows and not grid.is_named)
        has_id = options.id_column and grid.id is None and columns.id is not None
        numbers = sorted(name for name in roles if roles[name] == "number" and columns.is_rows)
        run = numbers if len(numbers) > MOST_SEPARATE_NUMBERS else []
        if columns.is_rows and not 0 < len(roles) <= MAX_COLUMNS + len(run):
            raise ValueError(
                f"{self.path} has {len(roles):,} columns to learn from, and whole rows take from 1 "
                f"to {MAX_COLUMNS:,} besides numbers. Choose them with `use_columns`."
            )
        units = {self._names[at]: profile.unit for at, profile in profiles.items() if profile.unit}
        return Schema(
            roles,
            columns.is_rows,
            given=sorted(name for name in roles if is_chosen or name in fixed),
            labels=[tidy(grid.header[at]) for at in columns.labels] if keeps_labels else old.labels,
            id=tidy(grid.header[columns.id or 0]) if has_id else old.id,
            width=old.width if grid.is_named else len(grid.header),
            units={name: unit for name, unit in {**old.units, **units}.items() if name in numbers},
            decimal="," if numbers and not grid.delimiter and self._marks == ",." else old.decimal,
            run=run,
            trace_bytes=old.trace_bytes,
            encoders={role: tag for role, tag in old.encoders.items() if role in roles.values()},
        )

    def _guess_roles(self, profiles: dict[int, Profile]) -> set[int]:
        """Returns the columns that are categories for their type alone."""
        columns, by_type = self._columns, set()
        # `rebuild` gives dicts, and must not lose kept cells that may yet prove useful.
        used = {*columns.chosen, *(columns.remembered.values() if self._grid.is_dicts else ())}
        for at, profile in profiles.items():
            if at in self._roles:
                continue
            rule = guess_role(profile, at in used)
            if rule.role is None:
                self._left_out[at] = rule.reason
            else:
                is_file = rule.role == "file"
                self._roles[at] = columns.file_role(at, profile.values) if is_file else rule.role
            if rule is DIGIT_STRINGS:
                by_type.add(at)
            if rule.role == "category" and profile.has_words_among_numbers():
                self._warnings.append(
                    f"{profile.name!r} of {self.path} is taken for categories, since it has words "
                    f"among its numbers: {listing(sorted(profile.words), 3)}. If it is a number, "
                    "correct or blank those cells. Otherwise confirm its role with `roles`."
                )
        return by_type

    def _open_targets(self) -> Targets:
        columns, options = self._columns, self.options
        header = [tidy(self._grid.header[at]) for at in self._labels]
        if self._labels:
            self.label_origin = "guessed" if columns.label_is_guessed else "named"
        if options.task == "numbers" and self._grid.is_named:
            is_list = any(columns.holds[at] == "vectors" for at in self._labels)
            self.target_names = None if is_list else header or None
        is_guess = columns.label_is_guessed
        are_ticks = len(header) > 1 or (is_guess and columns.are_ticks(self._labels))
        sample = [value for at in self._labels for value in columns.values[at]]
        marks = self._marks if options.task == "numbers" and self._labels else "."
        return Targets.of_columns(options, self._grid, sample, header if are_ticks else (), marks)

    @cached_property
    def _marks(self) -> str | None:
        """The decimal mark. Where the table has types, the other is taken if only that fits."""
        columns, grid = self._columns, self._grid
        mark = {"point": ".", "comma": ","}.get(self.options.decimal or "")
        if not mark and grid.delimiter is None and columns.schema.is_rows and not columns.is_new:
            mark = columns.schema.decimal
        if not mark:
            places = columns.examples + self._labels * (self.options.task == "numbers")
            places = [at for at in places if columns.holds[at] in ("numbers", "nothing")]
            rows = ([cells[at] for at in places] for _, cells in self._grid.rows())
            has_texts = grid.delimiter or any(str in map(type, columns.values[at]) for at in places)
            mark = find_decimal_mark(rows, grid.delimiter) if has_texts else "."
        return mark if grid.delimiter or not mark else mark + ",.".replace(mark, "")

    def _describe(self) -> None:
        columns, header = self._columns, self._grid.header
        roles = {at: "not used" for at in range(len(header)) if columns.values[at]}
        roles |= {at: f"{why}, so not used" for at, why in self._left_out.items()}
        roles |= dict.fromkeys(self._carried, "carried")
        roles |= {} if self._id is None else {self._id: "ids"}
        roles |= dict.fromkeys(self._labels, "labels") | self._roles
        self.columns = {header[at]: role for at, role in sorted(roles.items())}
        groups: dict[str, list[int]] = {x: [] for x in (*self._roles.values(), "labels", "ids")}
        for at, what in sorted(roles.items()):
            groups.setdefault(what, []).append(at)
        parts = [
            f"{what}{':' if what.endswith('used') else ' from'} {columns.listing(places, 4)}"
            for what, places in groups.items()
            if places and what != "carried"
        ]
        self.notes += ["; ".join(parts), *self._grid.notes]
        is_open = self.options.needs_labels and columns.is_new and not self.options.use_columns
        if is_open and columns.holding("numbers", "words", "vectors", "files"):
            self.notes += ["to learn from other columns too, give `all_columns` or `use_columns`"]

    # Reading rows

    def _parts(self) -> Iterator[Part]:
        return self._grid.parts(min(PART_ROWS, self._batch_rows))

    def _usable(self, part: Part) -> tuple[Part, list[RowLabel]]:
        """The rows that are examples, and their labels. A row to predict may be blank."""
        options, labels = self.options, self._read_labels(part)
        reasons = [label is None and options.needs_labels and "no label" for label in labels]
        if not self._columns.is_rows and len(self._roles) == 1:
            ((at, role),) = self._roles.items()
            if not options.is_predicting or role in ("picture", "sound"):
                pairs = zip(reasons, part.cells(at), strict=True)
                reasons = [why or (cell is None and f"no {role}") for why, cell in pairs]
        for number, reason in compress(zip(part.numbers, reasons, strict=True), reasons):
            self.skipped.add(str(reason), self.source(number))
        is_kept = [not reason for reason in reasons]
        return part.where(is_kept), list(compress(labels, is_kept))

    def _read_labels(self, part: Part) -> list[RowLabel]:
        if not self._labels:
            return [Targets(self.options).of(self.options.label, "`label`")] * len(part.numbers)
        labels: list[RowLabel] = []
        try:
            labels.extend(self._targets.read_each(list(map(part.cells, self._labels))))
        except ValueError as error:
            number = part.numbers[len(labels)]
            raise ValueError(f"{self.path}, row {number}: the label {error}.") from None
        return labels

    def _examples(self, part: Part, labels: list[RowLabel]) -> Examples:
        items, sources = self._items(part), list(map(self.source, part.numbers))
        ids: list[str | None] | None = None
        if self._id is not None:
            texts = list(map(as_text, part.cells(self._id)))
            if "" in texts:
                number = part.numbers[texts.index("")]
                raise ValueError(f"{self.path}, row {number}, has no id. Fill it in.")
            ids, sources = ids_and_sources(texts, sources)
        elif self.kind in ("images", "sounds"):
            ids = [str(item) if isinstance(item, Path) else None for item in items]
        carried = [map(as_text, part.cells(at)) for at in self._carried]
        picked = () if self._grid.picked is None else part.cells(self._grid.picked)
        picks = [cell if cell in ("random", "hard") else None for cell in picked]
        cells = list(zip(*carried, strict=True)) or [()] * len(sources)
        return Examples(sources, items, labels, cells, picks or None, own_ids=ids)

    def _items(self, part: Part) -> Any:
        """Dicts for whole rows, an array for vectors, and otherwise the one column's values."""
        if self.kind == "rows":
            return self._whole_rows(part)
        if self.kind != "vectors":
            return ["" if value is None else value for value in self._values(part, *self._roles)]
        places = dict.fromkeys(self._columns.remembered.values()) or self._roles
        vectors, means = self._numbers(part, places), self.options.expected.means
        fits = means is not None and len(means) == vectors.shape[1]
        return np.where(np.isnan(vectors), means if fits else 0.0, vectors)

    def _whole_rows(self, part: Part) -> list[Row]:
        roles, run = self.schema.roles, self.schema.run
        places = {self._names[at]: at for at in self._roles}
        values = dict.fromkeys(roles, [None] * len(part.numbers))
        if numeric := run or [name for name in roles if roles[name] == "number"]:
            numbers = self._numbers(part, map(places.get, numeric))
            values.update(zip(numeric, as_values(numbers.T), strict=True))
        for name, at in places.items():
            if roles[name] != "number":
                values[name] = self._values(part, at)
        cells = (zip(roles, row, strict=True) for row in zip(*values.values(), strict=True))
        return list(map(WideRow.of, cells, numbers) if run else map(dict, cells))

    def _numbers(self, part: Part, places: Iterable[int | None]) -> np.ndarray:
        """The numbers of these columns side by side, with NaN for gaps and absent columns."""
        gaps = np.full(len(part.numbers), np.nan)
        columns = [gaps if at is None else self._values(part, at) for at in places]
        numbers = np.column_stack([np.asarray(column, np.float64) for column in columns])
        # Rows are hashed by their bytes, so there must be one NaN and one zero.
        return np.where(np.isnan(numbers), np.nan, numbers + 0.0)

    def _values(self, part: Part, at: int) -> Any:
        reader = self._readers[at]
        try:
            if reader.role == "number":
                return reader.numbers(part.columns[at])
            if self.kind == "vectors" and reader.role == "vector":
                return read_vectors(part.cells(at), self._columns.values[at][0])
            return reader.read(part.cells(at))
        except CellError as error:
            cell = part.cells(at)[error.at]
            shown = repr(cell[:40]) if isinstance(cell, str) else reprlib.repr(cell)
            place = f"{self.path}, row {part.numbers[error.at]}, column {self._names[at]!r}"
            raise ValueError(f"{place}: {shown} {error}.") from None

    @cached_property
    def _readers(self) -> dict[int, ColumnReader]:
        blanks, units = self.schema.blanks if self.kind == "rows" else (), self.schema.units
        finder = partial(find_file, table_path=self.path, options=self.options)
        return {
            at: ColumnReader(
                role,
                blanks,
                units.get(self._names[at], ""),
                lambda: self._marks,
                None if self._grid.is_dicts else finder,
            )
            for at, role in self._roles.items()
        }
