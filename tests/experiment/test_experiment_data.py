"""What the experiment reads, and what it refuses."""

import re

import numpy as np
import pytest

from gram_mlx.experiment._data import load

NAMES = np.array(["007", "NA", "zèbre"])


def arrays(**changes):
    """Three classes. The first column of a row is its class, so a mix-up of rows shows."""
    y_train, y_test = np.tile([2, 0, 1], 10), np.array([1, 2, 0, 1])
    good = {
        "x_train": np.column_stack([y_train, np.arange(30.0)]),
        "y_train": y_train,
        "x_test": np.column_stack([y_test, np.arange(4.0)]),
        "y_test": y_test,
    }
    return {key: value for key, value in (good | changes).items() if value is not None}


@pytest.mark.parametrize(
    ("relabel", "classes", "expected"),
    [
        pytest.param(lambda y: y, None, ["0", "1", "2"], id="integers"),
        pytest.param(lambda y: y, NAMES, NAMES.tolist(), id="named"),
        pytest.param(lambda y: 2 * y, list("abcde"), ["a", "c", "e"], id="some-of-the-named"),
        pytest.param(lambda y: 5 * y - 1, None, ["-1", "4", "9"], id="gaps"),
        pytest.param(lambda y: y + 7, [7, 8, 9], ["7", "8", "9"], id="listed"),
        pytest.param(lambda y: y.astype(np.float32), None, ["0", "1", "2"], id="whole-floats"),
        pytest.param(lambda y: y[:, None].astype(np.uint8), None, ["0", "1", "2"], id="column"),
        pytest.param(lambda y: NAMES[y], NAMES[::-1], NAMES.tolist(), id="text"),
        pytest.param(lambda y: np.char.encode(NAMES[y], "utf-8"), None, NAMES.tolist(), id="bytes"),
    ],
)
def test_labels_in_any_usual_form(tmp_path, relabel, classes, expected):
    good = arrays()
    labels = {key: relabel(good[key]) for key in ("y_train", "y_test")}
    np.savez_compressed(tmp_path / "f.npz", **arrays(**labels, classes=classes))

    data = load(tmp_path / "f.npz")

    assert data.classes == expected
    assert data.y_train.tolist() == data.x_train[:, 0].tolist()
    assert data.y_test.tolist() == data.x_test[:, 0].tolist()
    assert data.split_given


def test_a_single_set_is_split_by_class_and_always_alike():
    single = {"x": arrays()["x_train"], "y": NAMES[arrays()["y_train"]].astype(object)}
    data = load(single)

    assert not data.split_given
    assert np.bincount(data.y_test).tolist() == [2, 2, 2]
    assert sorted([*data.x_train[:, 1], *data.x_test[:, 1]]) == list(range(30))
    assert data.y_train.tolist() == data.x_train[:, 0].tolist()
    assert data.y_test.tolist() == data.x_test[:, 0].tolist()
    assert data.x_test.tolist() == load(single).x_test.tolist()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_test": None}, "holds x_train, y_train, x_test."),
        ({"x_train": np.zeros((30, 4, 4))}, "x_train has shape (30, 4, 4)"),
        ({"x_test": np.zeros((0, 2))}, "x_test has shape (0, 2)"),
        ({"x_test": np.full((4, 2), "a")}, "array of numbers"),
        ({"x_test": np.zeros((4, 3))}, "x_train has 2 columns but x_test has 3"),
        ({"x_test": np.zeros((5, 2))}, "x_test has 5 rows but y_test has 4 labels"),
        ({"x_test": [[0, 0], [0, np.inf], [np.nan, 0], [0, 0]]}, "2 of its rows, first at index 1"),
        ({"y_test": np.eye(4)}, "not one-hot"),
        ({"y_test": [0, 1, 2, 0.5]}, "y_test does not hold labels"),
        ({"y_test": np.array([0, 1, 2, "a"], object)}, "y_test does not hold labels"),
        ({"y_test": ["0", "1", "2", "1"]}, "holds text, the other numbers"),
        ({"y_test": [0, 1, 2, 9]}, "y_test holds 9, which y_train lacks"),
        ({"y_test": [0, 1, 1, 1]}, "y_test lacks 2"),
        ({"y_train": [0] * 30, "y_test": [0] * 4}, "has one class"),
        ({"y_train": [0] * 15 + [1] * 14 + [2]}, "too few training examples of 2"),
        ({"classes": ["a", "b"]}, "classes names the labels 0 to 1"),
    ],
)
def test_unusable_arrays_are_refused_with_the_cause(changes, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        load(arrays(**changes))


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda good: b"", id="empty"),
        pytest.param(lambda good: b"a,b\n1,2\n", id="csv"),
        pytest.param(lambda good: good[:-30], id="cut-off"),
        pytest.param(lambda good: good[:300] + b"?" + good[301:], id="changed-byte"),
    ],
)
def test_damaged_files_are_refused(tmp_path, damage):
    path = tmp_path / "f.npz"
    np.savez(path, **arrays())
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=r"f\.npz is damaged"):
        load(path)


def test_a_table_is_sent_to_embed(tmp_path):
    (tmp_path / "f.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match="gram-mlx embed"):
        load(tmp_path / "f.csv")


def test_pickled_labels_are_not_loaded(tmp_path):
    np.savez(tmp_path / "f.npz", **arrays(classes=NAMES.astype(object)))
    with pytest.raises(ValueError, match="pickled"):
        load(tmp_path / "f.npz")
