"""A damaged file gives a clear error, and never a wrong answer."""

import json
import os
import pickle
import shutil
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from support import ROOT, blobs, small

from gram_mlx import GramClassifier, GramRegressor, GramTagger
from gram_mlx._engine.format import storage

X, y = blobs(3, 10, 3)


MODELS = {
    "classes": lambda: small(12, scaling="standard", keep_examples=True).fit(X, y),
    "no triangle": lambda: small(40, keep_examples=True).fit(X, y),
    "tags": lambda: GramTagger(12, keep_examples=True).fit(X, [{k, 5} for k in y]),
    "numbers": lambda: GramRegressor(12, keep_examples=True).fit(X, X[:, :2]),
}
each_kind = pytest.mark.parametrize("good", [*MODELS, "format 1"], indirect=True)


@pytest.fixture(scope="module")
def good(request, tmp_path_factory):
    path, kind = tmp_path_factory.mktemp("damage") / "good", getattr(request, "param", "classes")
    if kind == "format 1":
        shutil.copy(ROOT / "tests" / "fixtures" / "v1" / "l2.safetensors", path)
    else:
        MODELS[kind]().save(path)
    return path


def everything_in(path):
    model = storage.load(path)
    kept = model.kept()
    examples = kept.rows.directions.tolist(), kept.labels.tolist(), model.copies(kept).tolist()
    answers = model.scores(X)[1].tolist(), model.unsure_below
    return answers, model.settings, examples, model.digest()


def with_bytes(good, content):
    path = good.with_name("bad")
    path.write_bytes(content)
    return path


def table_of_contents(content):
    (length,) = struct.unpack("<Q", content[:8])
    return json.loads(content[8 : 8 + length]), 8 + length


def header_of(path):
    with safe_open(path, "numpy") as file:
        return json.loads(json.loads(file.metadata()["gram-mlx"])["header"])


def resealed(good, header=(), arrays=()):
    """A copy with changes, and checksums that vouch for them."""
    fields = header_of(good)
    tensors = load_file(good) | dict(arrays)
    fields["checksums"] = {name: zlib.crc32(array.data) for name, array in tensors.items()}
    text = json.dumps(fields | dict(header))
    envelope = json.dumps({"header": text, "crc32": zlib.crc32(text.encode())})
    save_file(tensors, good.with_name("bad"), {"gram-mlx": envelope})
    return good.with_name("bad")


@each_kind
def test_resealing_alone_does_no_harm(good):
    assert everything_in(resealed(good)) == everything_in(good)


@each_kind
def test_a_file_cut_off_anywhere(good):
    content = good.read_bytes()
    for length in [0, 7, 8, len(content) - 1, *range(9, len(content), 97)]:
        with pytest.raises(ValueError, match=r"bad is damaged.*restore"):
            GramClassifier.load(with_bytes(good, content[:length]))


@each_kind
def test_a_flipped_bit_in_each_tensor(good):
    contents, start = table_of_contents(good.read_bytes())
    del contents["__metadata__"]
    assert len(contents) >= 9
    for name, entry in contents.items():
        content = bytearray(good.read_bytes())
        content[start + sum(entry["data_offsets"]) // 2] ^= 1
        with pytest.raises(ValueError, match=f"the checksum of {name} is wrong"):
            everything_in(with_bytes(good, content))


def test_a_damaged_triangle_still_predicts_rightly_but_learns_and_saves_nothing(good):
    content = bytearray(good.read_bytes())
    contents, start = table_of_contents(content)
    content[start + contents["gram.0"]["data_offsets"][0]] ^= 1
    path = with_bytes(good, content)
    model = GramClassifier.load(path)
    for refused in (lambda: model.partial_fit(X[:1], [9]), lambda: model.save(path)):
        with pytest.raises(ValueError, match=r"checksum of gram\.0"):
            refused()
    assert model.decision_function(X).tolist() == everything_in(good)[0][0]
    assert path.read_bytes() == content


def test_a_file_cut_off_after_it_was_opened(good):
    path = with_bytes(good, good.read_bytes())
    model = GramClassifier.load(path)
    os.truncate(path, 100)
    with pytest.raises(ValueError, match="damaged"):
        model.digest()


def test_foreign_files(good, tmp_path):
    save_file({"weight": np.zeros(3)}, tmp_path / "foreign")
    with pytest.raises(ValueError, match="a safetensors file, but not a gram-mlx model"):
        GramClassifier.load(tmp_path / "foreign")
    with pytest.raises(FileNotFoundError):
        GramClassifier.load(tmp_path / "absent")
    with pytest.raises(IsADirectoryError):
        GramClassifier.load(tmp_path)


def test_loading_a_pickle_runs_nothing(good, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ValueError, match="not a gram-mlx model"):
        GramClassifier.load(with_bytes(good, pickle.dumps(MakesAFolder())))
    assert not (tmp_path / "ran").exists()


def test_a_newer_version_asks_for_an_upgrade(good):
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        GramClassifier.load(resealed(good, {"version": 99, "settings": "anything"}))


def test_a_table_of_contents_that_lies_about_sizes(good):
    content = good.read_bytes()
    contents, start = table_of_contents(content)
    contents["gram.0"]["shape"] = [10**6, 10**6]
    text = json.dumps(contents).encode()
    for lie in (
        struct.pack("<Q", len(text)) + text + content[start:],
        struct.pack("<Q", 2**60) + content[8:],
    ):
        with pytest.raises(ValueError, match="damaged"):
            GramClassifier.load(with_bytes(good, lie))


@pytest.mark.parametrize(
    ("header", "arrays", "cause"),
    [
        ({"width": 33}, {}, "not those that its header describes"),
        ({"rows": 10**5}, {}, "not those that its header describes"),
        ({"columns": 10**9}, {}, "columns is out of range"),
        ({"feature_names": ["one"]}, {}, "column names"),
        ({}, {"gram.0": np.zeros((12, 12))}, "not those that its header describes"),
        ({}, {"counts": np.array([40, -20, 10])}, "counts are wrong"),
        ({}, {"labels": np.frombuffer(b"[0, 2, 1]", np.uint8)}, "not sorted"),
        ({}, {"readout": np.full((13, 3), np.nan)}, "readout is not finite"),
        ({}, {"table": np.full(4096, -128, np.int8)}, "out of range"),
        ({"task": "sounds"}, {}, "'sounds' is missing"),
        ({}, {"total": np.zeros(13, np.int64)}, "counts are wrong"),
        ({}, {"kept_groups": np.zeros(30, np.int64)}, "examples are not those of its counts"),
        ({}, {"kept_groups": np.full(30, 3)}, "out of bounds"),
        ({}, {"kept_directions": np.full((30, 32), 2048, np.int16)}, "examples are out of range"),
    ],
)
def test_contents_that_lie_under_valid_checksums(good, header, arrays, cause):
    with pytest.raises(ValueError, match=f"damaged.*{cause}"):
        everything_in(resealed(good, header, arrays))


@each_kind
@settings(max_examples=150)
@given(data=st.data())
def test_fuzzed_bytes_give_an_error_or_the_same_model(good, data):
    content = bytearray(good.read_bytes())
    # Half of the damage goes to the header, which no tensor's checksum covers.
    reach = data.draw(st.sampled_from([table_of_contents(content)[1], len(content)]))
    start, patch = data.draw(st.integers(0, reach - 1)), data.draw(st.binary(max_size=3))
    content[start : start + data.draw(st.sampled_from([len(patch), 1]))] = patch
    try:
        found = everything_in(with_bytes(good, content))
    except ValueError as error:
        found = str(error)
    assert found == everything_in(good) or str(good.with_name("bad")) in found


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@each_kind
@settings(max_examples=200)
@given(data=st.data(), value=json_values)
def test_fuzzed_headers_give_an_error_or_the_same_statistics(good, data, value):
    field = data.draw(st.sampled_from(sorted(header_of(good))))
    try:
        found = everything_in(resealed(good, {field: value}))[-1]
    except ValueError as error:
        found = str(error)
    assert found == everything_in(good)[-1] or str(good.with_name("bad")) in found
