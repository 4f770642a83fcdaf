import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from gram_mlx._data.readers.examples import BATCH_ROWS
from gram_mlx._data.readers.inputs import open_source
from gram_mlx._data.readers.options import Options

X = np.arange(12, dtype=np.float32).reshape(4, 3)
Y = np.array([1, 0, 1, 1])
LABELS = ["1", "0", "1", "1"]


def read(path, **options):
    batches = list(open_source(str(path), Options(**options)).batches())
    labels = [label for batch in batches for label in batch.labels]
    return np.concatenate([batch.items for batch in batches]).tolist(), labels


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": X, "y": Y},
        {"X": X.astype(np.float16), "labels": Y.astype(np.float32)},
        {"arr_0": np.asfortranarray(X), "arr_1": Y.astype("S")},
        {"embeddings": X.astype(">f8"), "y": Y[:, None]},
        {"x": X, "y": 1 - Y, "classes": np.array(["1", "0"])},
        {"x_train": X, "y_train": Y, "x_test": X[:1], "y_test": Y[:1]},
    ],
)
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_each_layout_of_an_npz(tmp_path, arrays, save):
    save(tmp_path / "a.npz", **arrays)
    assert read(tmp_path / "a.npz") == (X.tolist(), LABELS)


def test_an_npy_takes_its_labels_from_another_file(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", Y)
    (tmp_path / "y.txt").write_bytes("1\r\n0\r\n1\r\n1\r\n".encode("utf-8-sig"))
    for name in ("y.npy", "y.txt"):
        assert read(tmp_path / "x.npy", label_file=str(tmp_path / name)) == (X.tolist(), LABELS)


def test_an_empty_label_file_is_named(tmp_path):
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "y.txt").write_text("\n")
    with pytest.raises(ValueError, match=r"y\.txt is empty"):
        read(tmp_path / "x.npy", label_file=str(tmp_path / "y.txt"))


def test_safetensors_with_a_tag(tmp_path):
    save_file({"x": X, "y": Y}, tmp_path / "a.safetensors", {"encoder": "mine"})
    assert read(tmp_path / "a.safetensors") == (X.tolist(), LABELS)
    assert open_source(str(tmp_path / "a.safetensors"), Options()).encoder == "mine"


def test_bfloat16(tmp_path):
    header = json.dumps({"x": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [0, 4]}}).encode()
    content = len(header).to_bytes(8, "little") + header + bytes.fromhex("c03f20c0")
    (tmp_path / "a.safetensors").write_bytes(content)
    assert read(tmp_path / "a.safetensors", label="a") == ([[1.5, -2.5]], ["a"])


def test_rows_labels_and_ids_stay_together_across_batches(tmp_path):
    rows = np.arange(2 * BATCH_ROWS + 5)
    np.savez(tmp_path / "a.npz", x=np.c_[rows, rows], y=rows, ids=rows.astype(str))
    batches = list(open_source(str(tmp_path / "a.npz"), Options()).batches())
    assert [len(batch.ids) for batch in batches] == [BATCH_ROWS, BATCH_ROWS, 5]
    for batch in batches:
        assert batch.ids == batch.labels == [str(row) for row in batch.items[:, 0]]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X}, "no labels.*label_file"),
        ({"a": X, "b": X}, "cannot tell which array"),
        ({"x": X[0], "y": Y}, r"shape \(3,\)"),
        ({"x": X[:0], "y": Y[:0]}, r"shape \(0, 3\)"),
        ({"x": X * 1j, "y": Y}, "real numbers"),
        ({"x": X, "y": Y[:3]}, r"4 vectors, but the labels have shape \(3,\)"),
        ({"x": X, "y": Y / 2}, "whole numbers or strings"),
        ({"x": X, "y": Y.astype(object)}, "pickled"),
        ({"x": X, "y": -Y, "classes": np.array(["a", "b"])}, "from 0 to 1"),
        ({"x": np.where(X == 7, np.nan, X), "y": Y}, "row 2 .*NaN"),
    ],
)
def test_arrays_that_cannot_be_used_say_why(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "a.npz")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.safetensors"])
def test_a_file_cut_anywhere_is_reported(tmp_path, name):
    np.save(tmp_path / "a.npy", X)
    np.savez(tmp_path / "a.npz", x=X)
    save_file({"x": X}, tmp_path / "a.safetensors")
    whole = (tmp_path / name).read_bytes()
    for length in range(len(whole)):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(ValueError, match="is damaged"):
            read(tmp_path / name, label="a")


def test_a_blank_label_is_counted(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=np.array(["a", " ", "a", "b"]))
    source = open_source(str(tmp_path / "a.npz"), Options())
    assert [batch.items.tolist() for batch in source.batches()] == [X[[0, 2, 3]].tolist()]
    assert source.skipped.counts == {"no label": 1}


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("y.csv", "id,label\n0,1\n1,0\n2,1\n3,1\n", {}),
        ("y.csv", ",label\n0,1\n1,0\n2,1\n3,1\n", {}),
        ("y.txt", "label\n1\n0\n1\n1\n", {}),
        ("y.csv", '"1"\n"0"\n"1"\n"1"\n', {}),
        ("y.tsv", "a\t1\nb\t0\nc\t1\nd\t1\n", {"label_columns": ["2"]}),
        ("y.jsonl", "".join(f'{{"label": {y}}}\n' for y in LABELS), {}),
    ],
)
def test_a_label_file_may_be_a_table(tmp_path, name, content, options):
    np.save(tmp_path / "x.npy", X)
    (tmp_path / name).write_text(content)
    assert read(tmp_path / "x.npy", label_file=str(tmp_path / name), **options)[1] == LABELS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,a\n1,b\n2,a\n3,a\n", "several columns.*label_columns=.2"),
        ("id,label\n3,a\n1,b\n2,a\n0,a\n", "may not be in the order"),
        ("a\nb\n", "4 vectors|one line for each"),
    ],
)
def test_a_label_file_that_may_not_fit_is_refused(tmp_path, content, message):
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "y.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "x.npy", label_file=str(tmp_path / "y.csv"))


def test_a_label_file_is_joined_by_id(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, ids=np.array(list("pqrs")))
    (tmp_path / "y.csv").write_text("name,label\nq,0\ns,1\np,1\nr,1\n")
    assert read(tmp_path / "a.npz", label_file=str(tmp_path / "y.csv"))[1] == LABELS


def test_labels_that_may_be_classes_or_their_places_are_asked_about(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, x=X, y=Y + 1, classes=[1, 2, 3])
    with pytest.raises(ValueError, match='ignore_columns="classes"'):
        read(path)
    assert read(path, ignore_columns=["classes"])[1] == list("2122")
    assert read(path, label_columns=["classes"])[1] == list("3233")
    np.savez(path, x=X, y=Y + 1, classes=[1, 2])
    assert read(path)[1] == list("2122")
    np.savez(path, x_train=X, y_train=Y, x_test=X, y_test=Y + 1, classes=[1, 2, 3])
    assert read(path, split="test")[1] == list("3233")


def test_an_array_that_is_not_named_as_labels_is_warned_of(tmp_path, recwarn):
    np.savez(tmp_path / "a.npz", x=X, fold=Y)
    assert read(tmp_path / "a.npz", label_columns=["fold"])[1] == LABELS
    assert not recwarn
    with pytest.warns(UserWarning, match="'fold' is taken as the labels"):
        read(tmp_path / "a.npz")


def test_tags_and_numbers_in_arrays(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, x=X[:2], y=[[1, 1], [0, 0]], classes=["b", "a"])
    assert read(path, task="tags")[1] == [("a", "b"), ()]
    with pytest.raises(ValueError, match='task="tags"'):
        read(path)
    np.savez(path, x=X[:2], y=[0.1, 1e30])
    assert read(path, task="numbers")[1] == [(0.1,), (1e30,)]
    with pytest.raises(ValueError, match='task="numbers"'):
        read(path)
