"""`keep_examples`: what a model holds of its rows, and what a file does."""

import pickle

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import blobs, counting_factorisations, small

from gram_mlx import GramClassifier
from gram_mlx._engine.format import storage

X, y = blobs(3, 20, 3)


def holds_a_row(content, classifier):
    return any(row.tobytes() in content for row in classifier.feature_map_.quantise(X).directions)


@pytest.mark.parametrize(("size", "has_triangle"), [(60, False), (59, True)])
def test_a_file_has_a_triangle_only_past_r_rows(size, has_triangle, tmp_path):
    classifier = small(size, keep_examples=True).fit(X, y)
    digest = classifier.digest()
    classifier.save(tmp_path / "model")
    assert ("gram.0" in load_file(tmp_path / "model")) == has_triangle
    loaded = GramClassifier.load(tmp_path / "model")
    assert loaded.keep_examples
    with counting_factorisations() as spy:
        loaded.forget(X[:1], y[:1]).predict(X)
    assert spy.call_count == 0
    assert loaded.partial_fit(X[:1], y[:1]).digest() == digest


def test_rows_leave_the_process_only_when_asked_to(tmp_path):
    keeping, plain = (small(100, keep_examples=keep).fit(X, y) for keep in (True, False))
    keeping.save(tmp_path / "keeping")
    assert holds_a_row((tmp_path / "keeping").read_bytes(), keeping)
    keeping.save(tmp_path / "readout", readout_only=True)
    plain.save(tmp_path / "plain")
    small(100).merge(keeping).save(tmp_path / "merged")
    GramClassifier.load(tmp_path / "keeping").set_params(keep_examples=False).save(tmp_path / "off")
    contents = [(tmp_path / name).read_bytes() for name in ("readout", "plain", "merged", "off")]
    contents += [pickle.dumps(plain), pickle.dumps(keeping.set_params(keep_examples=False))]
    assert not any(holds_a_row(content, plain) for content in contents)
    assert GramClassifier.load(tmp_path / "off").digest() == plain.digest()


def test_ids_and_keys_are_saved_and_the_right_copy_is_forgotten(tmp_path):
    model = small(keep_examples=True).fit(X[:1], y[:1])._model
    model.add(model.batch(X[[1, 1]], y[[1, 1]], ["é/\udc80.jpg", "secret.jpg"], [b"\0k", b"\0k"]))
    storage.save(model, tmp_path / "model")
    model = storage.load(tmp_path / "model")
    model.forget(model.kept()[2:])
    storage.save(model, tmp_path / "model")
    kept = storage.load(tmp_path / "model").kept()
    assert (kept.ids[1:].tolist(), kept.keys.tolist()) == (["é/\udc80.jpg"], [None, b"\0k"])
    assert b"secret" not in (tmp_path / "model").read_bytes()


def test_new_ids_alone_cost_no_solve():
    model = small(20, keep_examples=True).fit(X, y)._model
    readout = model.readout()
    model.update(model.kept(), model.batch(X, y, map(str, range(len(X)))))
    assert model.readout() is readout
    assert model.kept().ids[-1] == "59"


def test_a_merge_takes_the_column_names_of_either_model():
    import pandas as pd

    named = small().fit(pd.DataFrame(X[:30]).add_prefix("c"), y[:30])
    merged = small().fit(X[30:], y[30:]).merge(named)
    np.testing.assert_array_equal(merged.feature_names_in_, named.feature_names_in_)
