"""Tables that could be read in two ways give the right examples, or a message with a flag."""

import json

import numpy as np
import pandas as pd
import pytest

ROWS = [(f"this is message {at}", ["food", "weather"][at % 2]) for at in range(600)]
X = np.random.default_rng(0).normal(size=(12, 40)).round(4)
Y = list("ab" * 6)
VECTORS = list(zip(X.tolist(), Y, strict=True))


def lines(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize("first", [0, 5, 500])
def test_two_stray_quotes_swallow_no_rows(read, delimiter, first):
    rows = list(ROWS)
    rows[first], rows[first + 20] = ('"Best noodles', "food"), ('a screen of 5"', "weather")
    assert read(lines([("text", "label"), *rows], delimiter)) == rows
    assert read(lines([("label", "text"), *(row[::-1] for row in rows)], delimiter)) == rows


def test_a_lone_stray_quote_late_in_a_file_of_tabs_is_text(read):
    rows = [*ROWS, ('"Hi" he said', "food"), ('"open', "food"), *ROWS[:2]]
    assert read(lines([("text", "label"), *rows], "\t"), "t.tsv") == rows


def test_quotes_on_neighbouring_lines_are_asked_about(read):
    content = 'text\tlabel\n"one\ta\ntwo"\tb\n'
    with pytest.raises(ValueError, match=r"line 2, opens a quote.*quotes=False"):
        read(content)
    assert read(content, quotes=False) == [('"one', "a"), ('two"', "b")]
    assert read(content, quotes=True) == [("one\ta\ntwo", "b")]


def test_a_message_with_a_comma_on_each_line_is_one_row(read):
    rows = read('text,label\nhi,a\n"Dear Bob,\nit is lost, help\nthanks",b\n')
    assert rows == [("hi", "a"), ("Dear Bob,\nit is lost, help\nthanks", "b")]
    assert len(read('text,label\nhi,a\n"Hi,\nthanks,\nbye,\nBob",b\n')) == 2


def test_stray_quotes_are_found_round_a_row_with_a_gap(read):
    rows = [('"open', "food"), *ROWS[:9], ("no label",), ('shut"', "food")]
    assert len(read(lines([("text", "label"), *rows]))) == 11
    assert "stray quote marks" in read.notes


def test_joined_files_whose_columns_differ_in_order_are_refused(read):
    first = lines([("text", "label"), *ROWS])
    assert read(first + "Text,Label\nhi,food\n") == [*ROWS, ("hi", "food")]
    with pytest.raises(ValueError, match="row 602, is a header with the columns in another order"):
        read(first + "label,text\nfood,hi\n")


@pytest.mark.parametrize("name", ["q.txt", "q.csv"])
@pytest.mark.parametrize(
    "texts",
    [
        ["lost card", "where is my refund", "change pin"],
        ["Hello, where is my refund", "Hi, I lost my card"],
        ["where is it?", "well, it is late; very late", "no"],
        ["one question only, please"],
    ],
)
def test_a_text_a_line_with_or_without_a_header(read, name, texts):
    for header in ("", "text\n"):
        found = read(header + "\n".join(texts), name, labels="ignored")
        assert found == [(text, None) for text in texts]


def test_a_list_of_texts_keeps_a_first_word_and_its_quote_marks(read):
    texts = ["refund", '"lost card', "review", 'a screen of 5"']
    assert read("\n".join(texts), "q.txt", label="a") == [(text, "a") for text in texts]


def test_a_first_row_that_may_be_either_is_said(read):
    assert len(read("refund\npin\ncard\n", labels="ignored")) == 2
    assert "header=False" in read.warnings
    assert len(read("refund\npin\ncard\n", labels="ignored", header=False)) == 3
    content = lines([("What can we do for you?", "Topic of request"), *ROWS])
    with pytest.raises(ValueError, match="`header=True` or `header=False`"):
        read(content)
    assert read(content, header=True) == ROWS


@pytest.mark.parametrize("delimiter", "\t,;|")
def test_tables_with_no_header(read, delimiter):
    assert read(lines(ROWS[:8], delimiter)) == ROWS[:8]
    assert "no header" in read.notes
    assert read(lines([row[::-1] for row in ROWS[:8]], delimiter)) == ROWS[:8]
    assert read(lines([(*x, y) for x, y in VECTORS], delimiter)) == VECTORS
    numbered = [(x, str(at % 2)) for at, x in enumerate(X.tolist())]
    assert read(lines([(y, *x) for x, y in numbered], delimiter)) == numbered
    assert read("1,2,0\n3,4,1\n", label_columns=["3"]) == [([1, 2], "0"), ([3, 4], "1")]


@pytest.mark.parametrize(
    "spell",
    [
        lambda x: x.tolist(),
        lambda x: x,
        repr,
        list,
        tuple,
        lambda x: " ".join(map(str, x)),
        lambda x: f"tensor({x.tolist()}, device='cuda:0')",
        lambda x: "{" + ",".join(map(str, x)) + "}",
    ],
)
def test_a_vector_in_a_cell(read, spell):
    table = pd.DataFrame({"embedding": list(map(spell, X)), "label": Y})
    assert read(table.to_csv()) == VECTORS
    assert read.source.kind == "vectors"


def test_a_vector_that_numpy_cut_short_is_refused(read):
    table = pd.DataFrame({"embedding": list(np.ones((2, 2000))), "label": ["a", "b"]})
    with pytest.raises(ValueError, match=r"row 2.*printed with \.\.\..*tolist"):
        read(table.to_csv())


def test_the_paths_of_pictures_are_taken_from_the_tables_folder(read):
    (read.folder / "pics").mkdir()
    pictures = [read.write(b"", f"pics/{name}") for name in ("a b.png", "c.JPG")]
    content = "file_name,width,by,label\npics/a b.png,5,Ann,x\npics\\c.JPG,6,Bo,y\n"
    assert read(content) == list(zip(pictures, "xy", strict=True))
    assert read.source.kind == "images"
    assert read("path,text,label\npics/c.JPG,a cat,x\n") == [("a cat", "x")]
    assert "`use_columns='path'`" in read.warnings
    assert read("path,text,label\npics/c.JPG,a cat,x\n", use_columns="path") == [(pictures[1], "x")]


@pytest.mark.parametrize(
    ("cell", "message"), [("gone/a.png", "table's folder"), ("https://x/a.jpg?s=1", "downloaded")]
)
def test_pictures_that_are_not_there_are_not_learned_as_sentences(read, cell, message):
    with pytest.raises(ValueError, match=message):
        read(f"image,label\n{cell},a\n")
    assert read(f"image,label\n{cell},a\n", text_column="image") == [(cell, "a")]


def test_the_names_of_other_files_are_warned_of(read):
    read("file,label\nclips/one.mov,a\nclips/two.mov,b\n")
    assert "names of files" in read.warnings


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("PassengerId", [3, 90, 7, 12, 15, 16, 20, 31, 33, 35, 38, 41]),
        ("Lfd. Nr.", range(0, 24, 2)),
        ("passenger", range(892, 904)),
        ("n", [5, 3, 1, 12, 2, 4, 6, 11, 7, 10, 9, 8]),
    ],
)
def test_a_running_number_is_no_feature(read, name, values):
    content = pd.DataFrame({name: values, "w": X[:, 0], "h": X[:, 1], "label": Y}).to_csv()
    assert read(content) == [(x[:2], y) for x, y in VECTORS]
    assert f"so not used: {name!r}" in read.notes
    assert len(read(content, use_columns=[name, "w", "h"])[0][0]) == 3


@pytest.mark.parametrize("delimiter", ";\t")
def test_points_that_may_group_thousands_are_asked_about(read, delimiter):
    rows = [("preis", "km", "label"), (950, "120.000", "alt"), ("12.500", "45.000", "neu")]
    with pytest.raises(ValueError, match=r"row 3.*12.5 or 12500.*`decimal="):
        read(lines(rows, delimiter))
    assert read(lines(rows, delimiter), decimal="comma")[1] == ([12_500, 45_000], "neu")
    assert read(lines(rows, delimiter), decimal="point")[1] == ([12.5, 45], "neu")
    late = [*rows, *[(1, 2, "alt")] * 500, ("1,5", 2, "neu")]
    assert read(lines(late, delimiter))[1] == ([12_500, 45_000], "neu")


def test_nan_in_json_is_a_gap(read):
    rows = [("hi", "a"), (np.nan, "a"), ("ho", np.nan), ("NaN", "b")]
    records = [{"text": text, "label": label} for text, label in rows]
    for content in ("\n".join(map(json.dumps, records)), json.dumps(records)):
        assert read(content, "t.json") == [("hi", "a"), ("NaN", "b")]
        assert read.source.skipped.counts == {"no text": 1, "no label": 1}


def test_a_key_that_first_appears_late_is_found(read):
    content = '{"text": "not yet"}\n' * 300 + '{"text": "hi", "label": "a"}\n'
    assert read(content, "t.jsonl") == [("hi", "a")]
    assert read.source.skipped.counts == {"no label": 300}


def test_ids_and_carried_columns_stay_with_their_rows(read):
    content = "ticket,text,team,label\nT1,hi,red,a\nT2,,red,a\nT3,ho,blue,b\n"
    read(content, id_column="ticket", carry=["team", "text"])
    assert read.ids == ["T1", "T3"]
    assert read.batches[0].carried == [("red", "hi"), ("blue", "ho")]


def test_a_sheet_of_suggestions_that_is_partly_filled_in(read):
    content = "id,text,label,guess\nq:1,'=why,a,b\nq:2,ho,,b\nq:3,'tis,b,b\n"
    assert read(content) == [("=why", "a"), ("'tis", "b")]
    assert read.source.skipped.counts == {"no label": 1}
    assert read("id,w,label,guess\nq:1,1.5,0,1\n") == [([1.5], "0")]
