"""Parquet files, through pyarrow, which is in the extra `tables`."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from gram_mlx._data.readers.grids import ByColumn, Grid, Part, check_columns
from gram_mlx._data.readers.options import Options
from gram_mlx._data.readers.text_files import MAX_LINE, File, TooLargeError, reporting_damage
from gram_mlx._data.tables import names
from gram_mlx._data.tables.cells import MAX_FIELD, Column, as_cells
from gram_mlx._system.extras import require
from gram_mlx._system.limits import MAX_WIDTH

MAX_STORED_FILE = 64_000_000  # bytes of a picture or a sound
_REMEDY = "Shorten it, or leave the column out with `ignore_columns`."


def read(file: File, options: Options) -> Grid:
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    ignored = set(map(names.plain, options.ignore_columns))
    named = options.known_names

    def flat(name: str, column: Any) -> Iterator[tuple[str, Any]]:
        """A struct's fields as the columns ``a.b``, unless it is a file's bytes and path."""
        parts = [field.name for field in column.type] if arrow.types.is_struct(column.type) else []
        is_file = {*parts} == {"bytes", "path"} and names.plain(f"{name}.path") not in named
        if is_file or not parts:
            yield name, column
        else:
            for part, values in zip(parts, column.flatten(), strict=True):
                yield from flat(f"{name}.{part}", values)

    def columns_of(table: Any) -> list[tuple[str, Any]]:
        pairs = zip(table.schema.names, table.columns, strict=True)
        return [found for pair in pairs for found in flat(*pair)]

    with reporting_damage(file.name):
        schema = parquet.read_schema(file.path)
        types = [(name, column.type) for name, column in columns_of(schema.empty_table())]
        # Of the Categorical of numbers, only pandas' own record tells.
        described = (schema.pandas_metadata or {}).get("columns", ())
        known = {each["name"] for each in described if each["pandas_type"] == "categorical"}
    header = [name for name, _ in types]
    known |= {name for name, kind in types if arrow.types.is_dictionary(kind)}
    categories = {at for at, name in enumerate(header) if name in known}
    check_columns(file.name, len(header))
    class_names = _class_names(schema.metadata, header, options)
    # An ignored column is not even unpacked, unless it is copied to the output.
    ignored -= {*map(names.plain, [*options.carry, options.id_column or ""])}
    wanted = [x for x in schema.names if names.plain(x) not in ignored] if ignored else None

    def parts(size: int) -> Iterator[Part]:
        first = 1
        with (
            reporting_damage(file.name),
            parquet.ParquetFile(file.path, buffer_size=1 << 16, pre_buffer=False) as opened,
        ):
            for batch in opened.iter_batches(size, columns=wanted, use_threads=False):
                found = [(x, _cells(x, each, class_names.get(x))) for x, each in columns_of(batch)]
                columns = [cells for _, cells in found]
                if wanted is not None:
                    by_name, blank = dict(found), [None] * len(batch)
                    columns = [by_name.get(name, blank) for name in header]
                yield Part(range(first, first + len(batch)), columns)
                first += len(batch)

    with reporting_damage(file.name):
        _check_averages(parquet.read_metadata(file.path), ignored)
    return Grid(header, ByColumn(parts), categories=categories, blank_is_gap=bool(class_names))


def _cells(name: str, column: Any, class_names: dict[int, str] | None) -> Column:
    from pyarrow import types

    is_whole = types.is_integer(column.type) and not column.null_count
    if class_names is None and (is_whole or types.is_floating(column.type)):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    _check_lengths(name, column)
    values = column.to_pylist()
    return as_cells(values if class_names is None else [_named(x, class_names) for x in values])


def _named(value: Any, class_names: dict[int, str]) -> Any:
    if not isinstance(value, list):
        return class_names.get(value, value)
    if {*value} <= {0, 1} and len({*value}) < len(value):
        # A multi-hot list. The names are those of its places only if there are as many.
        if len(value) != len(class_names.keys() - {-1}):
            return value
        value = [at for at, is_set in enumerate(value) if is_set]
    return [name for x in value if (name := _named(x, class_names)) not in (None, "")]


def _class_names(
    metadata: dict[bytes, bytes] | None, header: list[str], options: Options
) -> dict[str, dict[int, str]]:
    """For each label column that is a `ClassLabel` of Hugging Face, the names of its integers."""
    try:
        features = json.loads((metadata or {})[b"huggingface"])["info"]["features"]
        found = {name: _names_of(feature) for name, feature in features.items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}
    found = {name: classes for name, classes in found.items() if classes}
    labels = {
        names.plain(dict(enumerate(header, 1)).get(int(name), name) if name.isdecimal() else name)
        for name in options.label_names
    }
    labels = labels or (names.LABELS | names.TAGS) & {*map(names.plain, header)}
    features = {*options.use_columns, *options.expected.schema.roles}
    labels = labels or {names.plain(name) for name in found if name not in features}

    known, result = options.expected.classes, {}
    for name in (name for name in found if names.plain(name) in labels):
        by_number = dict(enumerate(found[name]))
        # A model that learned the integers goes on with them.
        has_integers = any(str(at) in known for at in by_number) and not {*known} & {*found[name]}
        if has_integers or options.task == "numbers":
            by_number = {}
        result[name] = by_number | ({} if "-1" in known else {-1: ""})  # -1 is "no label"
    return result


def _names_of(feature: Any) -> list[str]:
    """The names of a `ClassLabel`, or of a list of them in any of the library's spellings."""
    if isinstance(feature, list):
        return _names_of(feature[0])
    if feature.get("_type") == "ClassLabel":
        return list(map(str, feature.get("names") or ()))
    return _names_of(feature["feature"]) if "_type" in feature and "feature" in feature else []


def _check_averages(metadata: Any, ignored: set[str]) -> None:
    """Refuse what the footer shows to be too long, since unpacking takes thrice a field's size."""
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for at in range(group.num_columns):
            chunk, rows = group.column(at), group.num_rows
            size, name = chunk.total_uncompressed_size, chunk.path_in_schema.partition(".")[0]
            is_text = metadata.schema.column(at).logical_type.type == "STRING"
            if chunk.num_values > rows * MAX_WIDTH:
                limit = f"{MAX_WIDTH:,} entries"
            elif is_text and size > max(MAX_LINE, rows * MAX_FIELD):
                limit = f"{MAX_FIELD:,} bytes"
            elif size > max(1, rows) * MAX_STORED_FILE:
                limit = f"{MAX_STORED_FILE:,} bytes"
            else:
                continue
            if names.plain(name) not in ignored:
                raise TooLargeError(f"has a field of more than {limit} under {name!r}. {_REMEDY}")


def _check_lengths(name: str, column: Any) -> None:
    """Refuse a field that is too long before it is copied into Python."""
    from pyarrow import compute, types

    if column.nbytes <= MAX_WIDTH:
        return
    kind = column.type
    if types.is_struct(kind):
        return _check_lengths(name, column.field("bytes"))
    if types.is_string(kind) or types.is_large_string(kind):
        lengths, limit, what = compute.binary_length(column), MAX_LINE, "bytes"
    elif types.is_binary(kind) or types.is_large_binary(kind):
        lengths, limit, what = compute.binary_length(column), MAX_STORED_FILE, "bytes"
    elif types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        lengths, limit, what = compute.list_value_length(column), MAX_WIDTH, "entries"
    else:
        return
    if (compute.max(lengths).as_py() or 0) > limit:
        raise TooLargeError(f"has a field of more than {limit:,} {what} under {name!r}. {_REMEDY}")
