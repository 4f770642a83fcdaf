"""Labels from any file are one space, and what does not look like labels is refused or said."""

import json
import re
from dataclasses import asdict

import numpy as np
import pytest

from gram_mlx._engine.model import Model
from gram_mlx._engine.sums.targets import CLASSES, NUMBERS, TAGS
from gram_mlx._system.settings import Settings


def table(labels, name="label", **more):
    columns = {"text": [f"this is message {at}" for at in range(len(labels))], name: labels, **more}
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def labels_of(rows):
    return [label for _, label in rows]


def model_of(labels, task=CLASSES):
    model = Model.create(Settings(n_components=8, backend="blas"), 40, None, task)
    model.add(model.batch(np.eye(40)[: len(labels)], labels))
    return model


@pytest.mark.parametrize("floats", [["0.0", "1.0"], ["0,0", "1,0"], ["0.000e+00", "1.000e+00"]])
def test_whole_numbers_are_one_class_however_they_are_written(read, floats):
    days = read.write(table(["0", "1"]), "monday.tsv"), read.write(table(floats), "tuesday.tsv")
    assert labels_of(read.paths(*days)) == labels_of(read.paths(*days[::-1])) == list("0101")
    assert labels_of(read.paths(days[1])) == list("01")


def test_other_numbers_stay_as_typed(read):
    labels = ["007", "7", "1.10", "1.1", "2.50"] * 3
    assert labels_of(read(table(labels))) == labels


def test_a_no_break_space_or_the_case_of_a_boolean_splits_no_class(read):
    assert len({*labels_of(read(table(["a b", "a\u00a0b", "TRUE", "true"])))}) == 2


def test_a_models_own_spelling_wins(read):
    assert labels_of(read(table(["0", "1"]), like=model_of(["0.0", "1.0"]))) == ["0.0", "1.0"]
    assert labels_of(read(table(["0", "0.0"]), like=model_of(["0", "0.0"]))) == ["0", "0.0"]


@pytest.mark.parametrize(
    ("labels", "flag"),
    [
        (["0", "0,2", "2", "1"], "task=.tags"),
        (["food", "food; rude", "rude"], "task=.tags"),
        (["a|b", "a", "b"], "task=.tags"),
        (['["food"]', '["food", "rude"]'], "task=.tags"),
        (["['food' 'rude']", "['late']"], "task=.tags"),
        ([f"{1.37 * at:.2f}" for at in range(1, 9)], "task=.numbers"),
    ],
)
def test_what_cannot_be_classes_is_refused_unless_the_user_insists(read, labels, flag):
    with pytest.raises(ValueError, match=f"{flag}.*task=.classes"):
        read(table(labels))
    assert len(read(table(labels), task="classes")) == len(labels)


def test_the_parts_of_a_label_may_be_the_models_classes(read):
    with pytest.raises(ValueError, match='task="tags"'):
        read(table(["a,b"]), like=model_of(["a", "b"]))


@pytest.mark.parametrize(
    ("labels", "warning"),
    [
        (["a"] * 3, "one class only"),
        ([f"name{at}" for at in range(30)], "a class of its own"),
        ([str(100 + 37 * at) for at in range(30)], "task=.numbers"),
        (["1.5", "2", "2.5"] * 5, "task=.numbers"),
        (["a#b", "a", "b"], "task=.tags"),
        (["a b", "a", "b"], "task=.tags"),
        (["a,b", "b,c", "c,d"], "task=.tags"),
        (["0", "1", "nan"], "'nan' is learned as a class"),
        (["lost card", "Lost_Card"], "'Lost_Card' and 'lost card' are separate"),
        (["a", "a", "b", "b", "Total"], "sums up the others"),
        (["rose", "rosés."], "are separate"),
        (["billing"] * 9 + ["biling", "x"], "'biling' and 'billing' are separate"),
    ],
)
def test_suspect_labels_are_warned_of(read, labels, warning):
    assert labels_of(read(table(labels))) == labels
    assert re.search(warning, read.warnings)


@pytest.mark.parametrize(
    "labels",
    [
        ["Paris, France", "Lyon, France", "Paris, Texas"] * 3,
        ["C", "C++", "C#", "-1", "1"] * 3,
        [str(at) for at in range(100)] * 3,
        ["works-with::file"] * 9 + ["works-with::mail", "works-with::logfile"],
        ["[urgent]", "(0, 10]", "NA", "None"] * 3,
    ],
)
def test_sound_labels_pass_in_silence(read, labels):
    assert labels_of(read(table(labels))) == labels
    assert not read.warnings


def test_a_new_class_is_compared_with_the_models(read):
    model = model_of(["Cat", "dog"])
    read(table(["bird"] * 3), like=model)
    assert not read.warnings
    read(table(["cat"] * 3), like=model)
    assert "'Cat' and 'cat'" in read.warnings


def test_banking77_passes_in_silence(read, shared_data):
    read.paths(shared_data / "banking77" / "train.csv")
    assert not read.warnings


@pytest.mark.parametrize(
    ("name", "ids"),
    [("who", ["C-1042", "C-2077"]), ("customer", ["c1", "c2"]), ("by", ["a@x", "b@x"])],
)
def test_ids_that_repeat_are_not_taken_for_labels(read, name, ids):
    with pytest.raises(ValueError, match=r"holds ids.*label.column"):
        read(table(ids * 4, name))
    assert labels_of(read(table(ids * 4, name), label_columns=[name])) == ids * 4


def test_a_label_column_that_was_guessed_is_warned_of(read):
    read(table(["Ann", "Bo"] * 4, "author"))
    assert "'author' is taken as the label" in read.warnings


def test_an_unused_column_that_bears_on_the_label_is_named(read):
    labels, random = ["a"] * 1500 + ["b"] * 1500, np.random.default_rng(0)
    stars = np.repeat([1, 4], 1500) + random.random(3000)
    content = table(labels, stars=stars, noise=random.integers(0, 3, 3000))
    read(content)
    assert "bear on the label: 'stars'." in read.warnings
    read(content, ignore_columns=["stars"])
    assert not read.warnings


@pytest.mark.parametrize(
    "cells",
    [
        ["b, a", "a", ""],
        ["b;a", "a", ""],
        ["a|b|a", "a", ""],
        ['["b", "a"]', '["a"]', "[]"],
        ["['b', 'a']", "['a']", "[]"],
        ["['b' 'a']", "('a',)", "[]"],
    ],
)
def test_tags_in_a_cell(read, cells):
    assert labels_of(read(table(cells, "tags"), task="tags")) == [("a", "b"), ("a",), ()]


def test_tags_in_columns(read):
    content = table([1, "TRUE", 0], "a", b=["x", "", ""])
    assert labels_of(read(content, task="tags")) == [("a", "b"), ("a",), ()]
    content = "w,a,b\n1,1,0\n0,0,1\n"
    assert read(content, task="tags", label_columns=["a", "b"]) == [([1], ("a",)), ([0], ("b",))]


def test_the_separator_of_tags_and_the_meaning_of_a_blank_can_be_named(read):
    content = table(["a, b;c", ""])
    with pytest.raises(ValueError, match=r"row 2.*`tag_separator`"):
        read(content, task="tags")
    assert labels_of(read(content, task="tags", tag_separator=";")) == [("a, b", "c"), ()]
    assert "blank for their tags" in read.warnings
    assert len(read(content, task="tags", tag_separator=";", blank_tags="skip")) == 1


def test_numbers_to_predict(read):
    content = table(["1,5", "NA", "2"], "price", stars=[4, 5, 3])
    found = read(content, task="numbers", label_columns=["stars", "price"])
    assert labels_of(found) == [(4, 1.5), (3, 2)]
    assert read.inputs.target_names == ["stars", "price"]
    with pytest.raises(ValueError, match="row 3: the label 'dear' is not a number"):
        read(table(["1", "dear"]), task="numbers")


def test_an_existing_model_says_what_the_labels_are(read):
    tagger = model_of([["a"], ["x, y"]], TAGS)
    assert labels_of(read(table(["a,b", "x, y"]), like=tagger)) == [("a", "b"), ("x, y",)]
    regressor = model_of([[1.0, 2.0]], NUMBERS)
    regressor.configure(target_names=("w", "h"))
    assert labels_of(read(table([3], "h", w=[4]), like=regressor)) == [(4, 3)]
    with pytest.raises(ValueError, match="learns numbers, not tags"):
        read(table(["a"]), like=regressor, task="tags")


def test_the_description_of_an_input(read):
    read(table(["1.0", "", "2.0", "2.0"], note=list("wxyz")))
    (found,) = read.inputs.describe()
    assert found.columns == {"text": "text", "label": "labels", "note": "not used"}
    assert (found.examples, found.classes, found.skipped) == (3, {"2": 2, "1": 1}, {"no label": 1})
    assert "table.csv:4: 'this is message 2' -> '2'" in found.text()
    assert json.loads(json.dumps(asdict(found)))["first"][0]["label"] == "1"
