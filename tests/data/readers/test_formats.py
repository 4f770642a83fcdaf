"""One table gives the same examples in every format, as the programs that people use write it."""

import bz2
import gzip
import io
import json
import lzma
import os
import sys
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

TEXTS = [("Où est ma carte?", "007"), ('two\nlines, "quoted"', "NA"), ("42 is late", "007")]
NUMBERS = [([1.5, 120.125], "1"), ([-0.1, 3.0], "2"), ([2e-05, 45.0], "1")]
TABLES = {
    "texts": (pd.DataFrame(TEXTS, columns=["text", "label"], index=[5, 9, 2]), TEXTS),
    "numbers": (
        pd.DataFrame([(*x, int(y)) for x, y in NUMBERS], columns=["w", "h", "label"]),
        NUMBERS,
    ),
    "vectors": (pd.DataFrame(NUMBERS, columns=["embedding", "label"]), NUMBERS),
}
WRITERS = {
    "t.csv": lambda table, path: table.to_csv(path),
    "t.csv.gz": lambda table, path: table.to_csv(path, index=False),
    "t.tsv.bz2": lambda table, path: table.to_csv(path, sep="\t"),
    "t.jsonl.xz": lambda table, path: table.to_json(path, orient="records", lines=True),
    "t.json": lambda table, path: table.to_json(path, orient="records"),
    "indented.json": lambda table, path: table.to_json(path, orient="records", indent=2),
    "lines.json": lambda table, path: table.to_json(path, orient="records", lines=True),
    "t.xlsx": lambda table, path: table.to_excel(path),
    "lower.xlsx": lambda table, path: table.to_excel(path, startrow=2, startcol=1, index=False),
    "t.parquet": lambda table, path: table.to_parquet(path),
    "t.parquet.gz": lambda table, path: table.to_parquet(path, compression="gzip"),
}


@pytest.fixture(autouse=True, scope="module")
def _tables_extra():
    pytest.importorskip("openpyxl")
    pytest.importorskip("pyarrow")


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("name", WRITERS)
def test_what_pandas_writes(read, name, table):
    frame, examples = TABLES[table]
    WRITERS[name](frame, read.folder / name)
    assert read.paths(read.folder / name) == examples


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.json", "t.xlsx", "t.parquet"])
def test_standard_input_is_known_by_its_content(read, name, monkeypatch):
    WRITERS[name](TABLES["texts"][0], read.folder / name)
    piped = io.BytesIO((read.folder / name).read_bytes())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    assert read.paths("-") == TEXTS
    assert read.ids[0].startswith("stdin:")


def test_a_pipe_that_a_shell_names(read):
    source, sink = os.pipe()
    os.write(sink, b"lost card\nwhere is it\n")
    os.close(sink)
    assert read.paths(f"/dev/fd/{source}", label="a") == [("lost card", "a"), ("where is it", "a")]
    os.close(source)


def test_literal_texts(read):
    assert read.paths("lost card", "a.csv", literal=True, label="a") == [
        ("lost card", "a"),
        ("a.csv", "a"),
    ]
    with pytest.raises(ValueError, match="literal=True"):
        read.paths("lost card", label="a")


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_json_that_is_no_list_of_records_says_how_to_write_one(read, orient):
    with pytest.raises(ValueError, match="orient='records'"):
        read(TABLES["texts"][0].to_json(orient=orient), "t.json")


def test_a_long_array_on_one_line_is_read_to_its_end_and_a_cut_one_is_refused(read):
    rows = [(f"message {at} ]", "ab"[at % 2]) for at in range(5000)]
    content = json.dumps([{"text": text, "label": label} for text, label in rows])
    assert read(content, "t.json") == rows
    for length in (len(content) - 1, len(content) // 2):
        with pytest.raises(ValueError, match="is not a JSON object"):
            read(content[:length], "t.json")


def test_a_workbook_with_several_sheets_needs_a_choice(read):
    with pd.ExcelWriter(read.folder / "t.xlsx") as book:
        TABLES["numbers"][0].to_excel(book, sheet_name="Sizes")
        TABLES["texts"][0].to_excel(book, sheet_name="Tickets")
    with pytest.raises(ValueError, match=r"'Sizes', 'Tickets'.*`sheet`"):
        read.paths(read.folder / "t.xlsx")
    assert read.paths(read.folder / "t.xlsx", sheet="tickets") == TEXTS
    assert read.paths(read.folder / "t.xlsx", sheet="1") == NUMBERS


def test_cells_are_read_as_excel_shows_them(read):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [["Tickets, March"], [], ["text", "label"], ["hi", 7], ["ho", "#N/A"], ["ha", 1.0]]:
        book.active.append(row)
    book.active["B4"].number_format = "000"
    book.create_sheet("Read me", 0).append(["Exported by Ann"])
    book.save(read.folder / "t.xlsx")
    assert read.paths(read.folder / "t.xlsx") == [("hi", "007"), ("ha", "1")]
    assert read.source.skipped.first["no label"].endswith("t.xlsx:5")
    assert "sheet 'Sheet' of 'Read me', 'Sheet'" in read.notes


def test_a_merged_cell_labels_all_its_rows_but_a_tall_heading_labels_none(read):
    book = pytest.importorskip("openpyxl").Workbook()
    rows = [["Tickets"], ["Intent", "Utterance"], [None, "(as typed)"]]
    rows += [["a", "one"], [None, "two"], [None, "three"], ["b", "four"], [], [None, "five"]]
    for row in [*rows, [None, "unlabelled"]]:
        book.active.append(row)
    for cells in ("A1:B1", "A2:A3", "A4:A6", "A7:A9", "B7:B8"):
        book.active.merge_cells(cells)
    book.save(read.folder / "t.xlsx")
    found = read.paths(read.folder / "t.xlsx")
    assert found == [("one", "a"), ("two", "a"), ("three", "a"), ("four", "b"), ("five", "b")]
    assert read.source.skipped.counts == {"no label": 2}


def test_parquet_keeps_every_bit_of_a_vector_and_its_lists_of_tags(read):
    X = np.random.default_rng(0).normal(size=(300, 20)).astype(np.float32)
    pd.DataFrame({"v": list(X), "tags": [[2, 1], [], [1]] * 100}).to_parquet(
        read.folder / "t.parquet"
    )
    rows = read.paths(read.folder / "t.parquet", task="tags")
    assert rows == list(zip(X.tolist(), [("1", "2"), (), ("1",)] * 100, strict=True))


@pytest.mark.parametrize(("name", "module"), [("t.xlsx", "openpyxl"), ("t.parquet", "pyarrow")])
def test_a_missing_reader_names_its_extra(read, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"\[tables\]"):
        read(b"", name)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.tsv.bz2", "t.jsonl.xz", "t.xlsx", "t.parquet"])
def test_a_file_that_is_cut_off_is_reported(read, name):
    WRITERS[name](TABLES["texts"][0], read.folder / name)
    whole = (read.folder / name).read_bytes()
    for length in (1, len(whole) // 2, len(whole) - 1):
        with pytest.raises(ValueError, match=f"{name} is damaged"):
            read(whole[:length], name)


@given(
    st.lists(st.text(st.characters(codec="utf-8")), max_size=5),
    st.sampled_from(
        [("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress), (".xz", lzma.compress)]
    ),
    st.sampled_from([None, 1]),
)
def test_any_records_come_back(read, texts, packing, indent):
    texts = ["plain", *(f"<{text}>" for text in texts)]
    content = json.dumps([{"text": text} for text in texts], indent=indent, ensure_ascii=False)
    found = read(packing[1](content.encode()), f"t.json{packing[0]}", label="a", text_column="text")
    assert found == [(unicodedata.normalize("NFC", text), "a") for text in texts]


def test_a_header_is_found_below_details_although_most_rows_have_no_label(read):
    details = "Export\nMarch\nBy,Ann\nRows,10\n\n"
    content = details + "intent,utterance\na,hi there\n" + ",not yet labelled\n" * 9
    assert read(content) == [("hi there", "a")]
