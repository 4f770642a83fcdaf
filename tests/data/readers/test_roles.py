"""The role of each column of whole rows, and how its cells are read."""

import pandas as pd
import pytest

ROWS = 120


def column(values):
    return [values(at) if callable(values) else values[at % len(values)] for at in range(ROWS)]


def table(values, name="x"):
    others = {"w": column([1.5, 2.5, 4]), "colour": column(["red", "blue"]), "label": column("abc")}
    return pd.DataFrame({name: column(values), **others}).to_csv(index=False)


@pytest.mark.parametrize(
    ("name", "values", "role", "first"),
    [
        ("x", ["3.0", "", "?", "-4.5"], "number", 3),
        ("x", ["$1,200.50", "$3"], "number", 1200.5),
        ("x", ["12%", "unknown", "#DIV/0!"], "number", 12),
        ("x", ["TRUE", "false", ""], "boolean", True),
        ("x", ["New\u00a0York", "Bonn"], "category", "New York"),
        ("x", ["yes", "no"], "category", "yes"),
        ("x", ["2.0", "3", "4+"], "category", "2"),
        ("x", ["02134", "10001"], "category", "02134"),
        ("x", ["Some college, no degree", "Master"], "category", "Some college, no degree"),
        ("x", ["2024-03-04T05:06:07.5Z", "2024-12-31"], "date", "2024-03-04 05:06:07.500000"),
        ("x", ["4 Mar 2024", "December 31, 2024"], "date", "2024-03-04"),
        ("x", ["3/4/2024", "31/12/2024"], "date-dmy", "2024-04-03"),
        ("x", ["3/4/2024", "12/31/2024 5:00 PM"], "date-mdy", "2024-03-04"),
        ("x", ["3.4.2024"], "date-dmy", "2024-04-03"),
        ("x", ["9:30", "17:45"], "date", "1970-01-01 09:30:00"),
        ("x", ["[0.5, 1.5]", "[2.5, NaN]"], "vector", [0.5, 1.5]),
        (
            "x",
            ["my card has not come yet", "why was I charged twice"],
            "text",
            "my card has not come yet",
        ),
        ("x", lambda at: f"Smith{at}, Mr. John", "text", "Smith0, Mr. John"),
        ("x", lambda at: "我的卡在哪里" + chr(0x4E00 + at), "text", "我的卡在哪里一"),
        ("Subject", ["lost card", "refund"], "text", "lost card"),
        ("x", lambda at: at * 7 % ROWS * 2, "numbers the rows, so not used", None),
        ("x", lambda at: f"T-{at * 37}", "holds codes that do not repeat, so not used", None),
        ("customerId", [7, 9, 9], "holds ids, so not used", None),
        ("x", [""], "is empty, so not used", None),
    ],
)
def test_the_role_of_a_column(read, name, values, role, first):
    rows = read(table(values, name))
    assert (read.source.kind, read.source.columns[name]) == ("rows", role)
    assert rows[0][0].get(name) == first


def test_a_role_can_be_given_and_a_left_out_column_used(read):
    content = table(lambda at: at)
    assert read(content, roles={"x": "category"})[1][0] == {"x": "1", "w": 2.5, "colour": "blue"}
    assert read(content, use_columns=["x", "colour"])[1][0] == {"x": 1, "colour": "blue"}
    with pytest.raises(ValueError, match=r"no role 'nominal'.*category"):
        read(content, roles={"x": "nominal"})


def test_a_text_column_stays_alone_and_the_note_says_how_to_use_the_rest(read):
    content = table(["hello there", "good day"], "text")
    assert read(content)[0] == ("hello there", "a")
    assert "`all_columns`" in read.notes
    assert read(content, all_columns=True)[0][0] == {
        "text": "hello there",
        "w": 1.5,
        "colour": "red",
    }


def test_dates_in_an_unknown_order_are_asked_about(read):
    content = table(["3/4/2024", "5/6/2024"])
    with pytest.raises(ValueError, match=r"row 2, column 'x'.*date-dmy or date-mdy"):
        read(content)
    assert read(content, roles={"x": "date-dmy"})[0][0]["x"] == "2024-04-03"
    with pytest.raises(ValueError, match="'31/1/2024' does not fit"):
        read(table(["31/1/2024", "1/31/2024"]))


def test_a_slip_among_numbers_is_an_error_and_many_words_a_warning(read):
    with pytest.raises(ValueError, match="row 9, column 'x': '6 cm' is not a number"):
        read(table(lambda at: "6 cm" if at == 7 else at / 8))
    read(table(lambda at: "refused" if at % 10 == 0 else at / 8))
    assert "words among its numbers: 'refused'" in read.warnings


def test_the_only_column_of_words_is_not_guessed_to_be_the_label_of_whole_rows(read):
    content = (
        table(lambda at: f"2024-01-01 {at % 24}:{at % 59:02}")
        .replace("colour", "n")
        .replace("red", "0")
        .replace("blue", "1")
    )
    with pytest.raises(ValueError, match=r"among 'w', 'n', 'sex'.*`label_columns`"):
        read(content.replace("label", "sex"))
