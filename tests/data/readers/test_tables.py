import csv
import io
import json
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gram_mlx._data.tables.cells import MAX_FIELD

TEXTS = [
    ("Où est ma carte, s'il vous plaît?", "arrivée"),
    ('It says "declined"; why', "NA"),
    ("two\nlines", "None"),
    ("the agent", "007"),
    ("is it lost", "lost?"),
    ("where is it", "NA"),
]
NUMBERS = [([1.5, 1200.25], "a"), ([-0.125, 3.0], "b"), ([2e-05, 45678.5], "a"), ([4.0, 1.0], "b")]


def as_csv(rows, header=("text", "label"), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return text.getvalue()


CLEAN = as_csv(TEXTS)
SAVED_FORMS = {
    "clean": CLEAN,
    "semicolons": as_csv(TEXTS, delimiter=";"),
    "tabs": as_csv(TEXTS, delimiter="\t"),
    "pipes": as_csv(TEXTS, delimiter="|"),
    "all quoted": as_csv(TEXTS, quoting=csv.QUOTE_ALL),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "single quotes": as_csv(TEXTS, quotechar="'", quoting=csv.QUOTE_ALL),
    "UTF-16": CLEAN.encode("utf-16"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "title": "Tickets, March\n\n" + CLEAN,
    "padded title": "Tickets,\n,\n" + CLEAN,
    "sep line": "sep=;\n" + as_csv(TEXTS, delimiter=";"),
    "empty rows": CLEAN.replace("007\n", "007\n\n,\n") + ",\n",
    "header case and spaces": as_csv(TEXTS, header=(" Text ", "LABEL ")),
    "empty last column": as_csv([(*row, "") for row in TEXTS], header=("text", "label", "")),
    "index and id": as_csv(
        [(at, f"t{at}", *row) for at, row in enumerate(TEXTS)], ("", "Ticket ID", "text", "label")
    ),
    "other order": as_csv([row[::-1] for row in TEXTS], header=("label", "text")),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_table_as_people_save_it_reads_like_the_clean_one(read, form):
    assert read(SAVED_FORMS[form]) == TEXTS


def test_windows_text_is_read_with_a_warning_even_when_its_first_accent_comes_late(read):
    rows = [("plain words " * 10, "a")] * 10_000 + TEXTS
    assert read(as_csv(rows).encode("cp1252"))[-6:] == TEXTS
    assert "read as Windows-1252" in read.warnings


def test_an_accent_past_the_bytes_that_are_examined_is_never_misread(read):
    text = as_csv([("plain words " * 1000, "a")] * 720 + TEXTS)
    assert read(text)[-6:] == TEXTS
    with pytest.raises(ValueError, match="`encoding`, such as cp1252"):
        read(text.encode("cp1252"))


@pytest.mark.parametrize("padding", range(4))
def test_a_long_file_is_utf8_whatever_its_length(read, padding):
    rows = [("x" * padding + "我的卡在哪里" * 500, "a")] * 40
    assert read(as_csv(rows)) == rows


def test_other_encodings_are_recognised(read):
    assert read(CLEAN.encode("utf-16-be")) == TEXTS
    rows = [("где моя карта", "карта"), ("когда придёт перевод", "перевод")]
    assert read(as_csv(rows).encode("cp1251")) == rows


def test_a_wrong_encoding_is_an_error(read):
    with pytest.raises(ValueError, match="`encoding`"):
        read(CLEAN.encode("cp1252"), encoding="utf-8")


def test_a_named_encoding_is_used(read):
    rows = [("где моя карта", "карта")]
    assert read(as_csv(rows).encode("cp1251"), encoding="cp1251") == rows


def test_json_lines_keep_their_types(read):
    lines = [json.dumps({"Text": text, "label": label}) for text, label in TEXTS]
    content = "\n".join([*lines, "", '{"label": "1.50", "text": 2.0}'])
    assert read(content, "t.jsonl") == [*TEXTS, ("2", "1.50")]


def test_a_list_in_json_lines_is_a_vector(read):
    content = "\n".join(json.dumps({"embedding": x, "label": y}) for x, y in NUMBERS)
    assert read(content, "t.jsonl") == NUMBERS


def test_tabs_without_quoting_keep_their_quote_marks(read):
    content = 'text\tlabel\n"Hi" he said\ta\nbye\tb\n'
    assert read(content, "t.tsv") == [('"Hi" he said', "a"), ("bye", "b")]


@pytest.mark.parametrize(
    "content",
    [
        "w,h,label\n1.5,1200.25,a\n-0.125,3,b\n2e-05,45678.5,a\n4,1,b\n",
        "w;h;label\n1,5;1200,25;a\n-0,125;3;b\n2E-05;45678,5;a\n4;1;b\n",
        "w;h;label\n1,5;1.200,25;a\n\u22120,125;3;b\n0,00002;45\u00a0678,5;a\n+4;1;b\n",
        'w,h,label\n1.5,"1,200.25",a\n-.125,3,b\n2e-05,"45,678.5",a\n4,1,b\n',
        "id,w,h,kind\n1,1.5,1200.25,a\n2,-0.125,3,b\n3,2e-05,45678.5,a\n4,4,1,b\n",
    ],
)
def test_numbers_in_each_spelling(read, content):
    assert read(content) == NUMBERS
    assert read.source.schema.roles == {"w": "number", "h": "number"}


def test_a_point_groups_thousands_where_the_decimal_mark_is_a_comma(read):
    assert read("w;label\n1,5;a\n1.200;b\n") == [([1.5], "a"), ([1200.0], "b")]


def test_columns_are_found_by_the_names_that_the_model_knows(read):
    paths = (
        read.write("w,h,label\n3,4,b\n", "1.csv"),
        read.write("note,H,label,w\nhello,2,a,1\n", "2.csv"),
    )
    assert read.paths(*paths) == [([3.0, 4.0], "b"), ([1.0, 2.0], "a")]


def test_unknown_column_names_are_guessed_when_one_column_repeats(read):
    rows = [(f"question number {at}", "ab"[at % 2]) for at in range(6)]
    assert read(as_csv(rows, header=("Frage", "Thema"))) == rows
    assert read.source.notes == ["text from 'Frage'; labels from 'Thema'"]


def test_a_label_that_looks_like_a_column_name_is_not_the_header(read):
    rows = [(f"question number {at}", ["text", "call"][at % 2]) for at in range(6)]
    assert read(as_csv(rows, header=("Frage", "Thema"))) == rows


def test_every_row_left_out_is_counted(read):
    assert read("text,label\nhi,a\n,a\nno label,\ntext,label\nTotal: 3\n") == [("hi", "a")]
    assert read.source.skipped.counts == {"no text": 1, "no label": 2, "the header again": 1}
    assert read.source.skipped.first["no text"].endswith("table.csv:3")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("text,label\n", "no rows under its header"),
        ("text,label\nhi,a\nhi, you,a\nho,b\n", "row 3, has 3 fields.*quotes"),
        ('text,label\nhi,a\n"open,a\nho,b\n', "line 3, has a quote that is not closed"),
        (b"PK\x03\x04\x14\x00\x06\x00", "line 1 holds a NUL"),
        ("text,label,category\nhi,a,b\n", "among 'label', 'category'.*`label_columns`"),
        ("text,text,label\nhi,you,a\n", "same name"),
        ("w,W,label\n1,2,a\n", "same name"),
        ("w,h,label\n1,2,a\n3,4,a\n5,6 cm,b\n", "row 4, column 'h': '6 cm' is not a number"),
        ("w,h,label\n1,2,a\n3,4,a\n5,6_0,b\n", "'6_0' is not a number"),
        ("w,h,label\n1,2,a\n3,4,a\n5,inf,b\n", "'inf' is infinite"),
        ("w,h,label\n1,2,a\n5,1e999,b\n", "too large"),
        ("w;label\n1,234;a\n5;b\n", "row 2.*may be 1234 or 1.234"),
        ("w;label\n1,5;a\n2,5;a\n2.5;b\n", "row 4.*decimal mark"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "a", "label": "b"}\n{"text": \n', "line 2, is not a JSON object"),
        ('["a", "b"]', "line 1, is not a JSON object"),
        ('{"text": "\\ud83d", "label": "b"}', "record 1, cannot be read"),
        ("[" * 100_000, "line 1, is not a JSON object"),
        (
            '{"x": [1], "label": "a"}\n' * 300 + '{"x": [1, 2], "label": "a"}',
            "301.*has 2 numbers, where the first has 1",
        ),
    ],
    ids=range(5),
)
def test_bad_json_lines_say_why(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content, "t.jsonl")


@pytest.mark.parametrize(
    ("name", "form"), [("t.csv", "text,label\n%s,a\n"), ("t.jsonl", '{"text":"%s","label":"a"}')]
)
def test_the_field_limit(read, name, form):
    assert read(form % ("x" * MAX_FIELD), name) == [("x" * MAX_FIELD, "a")]
    with pytest.raises(ValueError, match="more than 1,000,000 characters"):
        read(form % ("x" * (MAX_FIELD + 1)), name)


def test_banking77_has_all_its_rows_and_classes(read, shared_data):
    rows = read((shared_data / "banking77" / "train.csv").read_bytes())
    assert len(rows) == 10_003
    assert len({label for _, label in rows}) == 77
    assert any(label.endswith("?") for _, label in rows)


letters = st.characters(codec="utf-8", exclude_characters="\0\r\x1a\ufeff\u00a0")
cells = (
    st.text(st.sampled_from(',;\t|"\n x') | letters, min_size=1)
    .map(lambda text: unicodedata.normalize("NFC", text.strip()))
    .filter(lambda text: text not in ("", "text") and not text.startswith("'"))
)


@given(
    st.lists(st.tuples(cells, cells), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_written_texts_come_back(read, rows, delimiter, encoding, quoting):
    rows = [("a plain text", "plain"), *((text, f"<{label}>") for text, label in rows)]
    content = as_csv(rows, delimiter=delimiter, quoting=quoting).encode(encoding)
    told = {"text_column": "text", "task": "classes"}
    assert read(content, quotes=True, **told) == rows
    try:
        outcome = read(content, **told)
    except ValueError as error:
        outcome = str(error)
    assert outcome == rows or "`quotes=False` if they are" in outcome


@given(st.lists(st.tuples(*[st.floats(-1e30, 1e30)] * 2), max_size=8), st.sampled_from(".,"))
def test_any_written_numbers_come_back(read, rows, mark):
    rows = [(0.5, 0.5), *rows]
    written = [(*(repr(value).replace(".", mark) for value in row), "a") for row in rows]
    content = as_csv(written, header=("w", "h", "label"), delimiter=";")
    assert read(content) == [(list(row), "a") for row in rows]


pieces = [b"text", b"label", b"1", b"1,5", b"NA", *(bytes([b]) for b in b',;\t"\n\n\r{}[]:\xe9\0')]


@pytest.mark.parametrize("name", ["fuzz.csv", "fuzz.jsonl"])
@given(
    st.sampled_from([b"", b"text,label\n", b"w;h;label\n1;2;a\n", b'{"text":"a","label":1}\n']),
    st.binary() | st.lists(st.sampled_from(pieces), max_size=40).map(b"".join),
)
def test_any_bytes_give_sound_examples_or_an_error_that_names_the_file(read, name, start, rest):
    try:
        outcome = read(start + rest, name)
    except ValueError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert name in outcome
    else:
        assert all(label and item for item, label in outcome)
        cells = [x for item, _ in outcome for x in _cells_of(item)]
        assert all(np.isfinite(x) for x in cells if isinstance(x, float))


def _cells_of(item):
    return item.values() if isinstance(item, dict) else item
