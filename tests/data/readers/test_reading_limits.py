"""A file past a limit is refused by name. `python -m benchmarks.reading` times that."""

import gzip
import io
import json
import zipfile

import pandas as pd
import pytest

from gram_mlx._data.readers.text_files import MAX_LINE
from gram_mlx._data.tables.cells import MAX_FIELD


@pytest.mark.parametrize(
    ("name", "start", "length"),
    [
        ("t.csv.gz", b"text,label\n", MAX_FIELD + 1),
        ("t.txt.gz", b"", MAX_LINE + 1),
        ("t.json.gz", b'[{"text": "', 2 * MAX_LINE),
    ],
)
def test_the_limits_hold_for_compressed_files(read, name, start, length):
    with pytest.raises(ValueError, match=r",000 characters"):
        read(gzip.compress(start + b"x" * length, 1), name)


@pytest.mark.parametrize(
    ("name", "start", "line"),
    [("t.csv", "text,label\nhi,a\n", ",\n"), ("t.jsonl", '{"text": "hi"}\n\n', "\n")],
)
def test_endless_empty_lines(read, name, start, line):
    with pytest.raises(ValueError, match="more than 1,048,576 empty lines"):
        read(start + line * 1_100_000, name)


def test_too_many_columns(read):
    with pytest.raises(ValueError, match="120,001 columns, and the limit is 101,000"):
        read(("1," * 120_000 + "a\n") * 2)


@pytest.mark.parametrize("name", ["t.jsonl", "t.parquet"])
def test_a_vector_that_is_too_long_is_refused_unless_it_is_ignored(read, name):
    records = [{"text": "hi there", "x": [0.5] * 100_001, "label": "a"}]
    content = json.dumps(records[0]) if name == "t.jsonl" else pd.DataFrame(records).to_parquet()
    with pytest.raises(ValueError, match=r"100,000.*ignore_columns"):
        read(content, name)
    assert read(content, name, ignore_columns="x") == [("hi there", "a")]


@pytest.mark.parametrize("rows", [1, 100])
def test_a_long_field_of_parquet(read, rows):
    table = pd.DataFrame({"text": ["hi"] * (rows - 1) + ["x" * (MAX_LINE + 1)], "label": "a"})
    with pytest.raises(ValueError, match=r"a field of more than .* under 'text'"):
        read(table.to_parquet(), "t.parquet")


@pytest.mark.parametrize(
    ("part", "old", "new", "message"),
    [
        ("styles", b"<fonts", lambda: b" " * MAX_LINE + b"<fonts", "styles.xml, and the limit"),
        ("sheet1", b"<v>5", lambda: b"<v>" + b"5" * (MAX_LINE + 200_000), "a row or a text of"),
        ("sheet1", b'<row r="2"', lambda: b'<row r="2000000000"', "past Excel's last"),
    ],
    ids=["styles", "cell", "row"],
)
def test_a_workbook_past_a_limit(read, part, old, new, message):
    clean, changed = io.BytesIO(), io.BytesIO()
    pd.DataFrame({"text": ["hi"], "label": [5]}).to_excel(clean, index=False)
    with zipfile.ZipFile(clean) as source, zipfile.ZipFile(changed, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            target.writestr(name, data.replace(old, new()) if part in name else data)
    with pytest.raises(ValueError, match=message):
        read(changed.getvalue(), "t.xlsx")
