"""ONNX Runtime answers as the model does."""

import json

import numpy as np
import pandas as pd
import pytest
from support import blobs, run_python, small

from gram_mlx import GramClassifier, GramRegressor, GramTagger, Learner

onnx = pytest.importorskip("onnx", reason="needs the onnx extra")
runtime = pytest.importorskip("onnxruntime", reason="needs the onnx extra")

X, y = blobs(4, 50, 3)
X = X.astype(np.float32)
FRESH = blobs(4, 100, 3, seed=1)[0].astype(np.float32)
each_scaling = pytest.mark.parametrize("scaling", ["l2", "standard"])


@pytest.fixture
def exported(tmp_path):
    def session_of(estimator):
        estimator.export_onnx(tmp_path / "model.onnx")
        onnx.checker.check_model(str(tmp_path / "model.onnx"), full_check=True)
        return runtime.InferenceSession(str(tmp_path / "model.onnx"))

    return session_of


def assert_same_answers(session, classifier, rows):
    labels, probabilities, unsure = session.run(None, {"X": rows})
    assert (unsure != classifier.unsure(rows)).sum() <= 1
    assert labels.tolist() == classifier.predict(rows).tolist()
    assert probabilities.dtype == np.float32
    errors = np.abs(probabilities - classifier.predict_proba(rows))
    # A rare angle falls on the other side of an edge, and moves one feature by one step.
    assert np.median(errors) < 1e-6
    assert errors.max() < 5e-3


@each_scaling
@pytest.mark.parametrize("name", ["cifar100-dinov2-small", "banking77-minilm"])
def test_labels_agree_on_real_features(shared_data, exported, name, scaling):
    with np.load(shared_data / f"{name}.npz") as data:
        rows, every = data["x_test"].astype(np.float32), len(data["y_train"]) // 2000
        classifier = small(500, scaling=scaling)
        classifier.fit(data["x_train"][::every], data["y_train"][::every])
    [labels] = exported(classifier).run(["label"], {"X": rows})
    assert (labels == classifier.predict(rows)).mean() >= 0.999


@pytest.mark.parametrize(
    "names",
    [["chat", "naïve", '猫 "x"', ""], [-(2**63), 7, 0, 2**62 + 1], [True, False] * 2, [5] * 4],
    ids=["strings", "integers", "booleans", "one class"],
)
def test_labels_keep_their_type(exported, names):
    classifier = small(300).fit(X, [names[code] for code in y])
    session = exported(classifier)
    assert_same_answers(session, classifier, FRESH)
    assert type(session.run(None, {"X": X})[0].tolist()[0]) is type(names[0])


@each_scaling
def test_settings_and_rare_classes_carry_over(exported, scaling):
    classifier = small(300, scaling=scaling, gamma=0.2, alpha=2, balance=1).fit(X[45:], y[45:])
    assert_same_answers(exported(classifier), classifier, FRESH)


def test_tuning_carries_over(exported):
    classifier = small(300, keep_examples=True).fit(X[46:], y[46:])
    untuned = classifier.predict_proba(FRESH)
    session = exported(classifier.set_params(tune=True))
    assert np.abs(classifier.predict_proba(FRESH) - untuned).max() > 0.1
    assert 0.02 < classifier.unsure(FRESH).mean() < 0.5
    assert_same_answers(session, classifier, FRESH)


@pytest.mark.parametrize("size", [0, 1e-30, 1e30])
def test_rows_of_any_length(exported, size):
    classifier = small(300).fit(X, y)
    assert_same_answers(exported(classifier), classifier, FRESH[:20] * np.float32(size))


def test_columns_in_any_units(exported):
    def in_units(rows):
        return (rows * np.logspace(-1, 2, 32) + 1e4 * np.arange(32)).astype(np.float32)

    classifier = small(300, scaling="standard").fit(np.c_[in_units(X), np.ones(len(X))], y)
    rows = np.c_[in_units(FRESH), FRESH[:, 0]]
    assert_same_answers(exported(classifier), classifier, rows)


@each_scaling
def test_a_tagger_keeps_its_tuned_threshold(exported, scaling):
    by_class = [["a"], ["b"], ["b", "c"], []]
    tags = [by_class[code] for code in y]
    tagger = GramTagger(300, scaling=scaling).fit(X[::2], tags[::2])
    untuned = tagger.predict(FRESH)
    session = exported(tagger.tune_threshold(X[1::2], tags[1::2]))
    labels, scores = session.run(["label", "scores"], {"X": FRESH})
    np.testing.assert_array_equal(labels, tagger.predict(FRESH))
    assert (labels != untuned).any()
    np.testing.assert_allclose(scores, tagger.decision_function(FRESH), atol=2e-3)
    assert session.get_modelmeta().custom_metadata_map["classes"] == '["a", "b", "c"]'


@pytest.mark.parametrize("names", [["near a million"], ["near a million", "vast", "constant"]])
def test_a_regressor_keeps_targets_of_any_size(exported, names):
    signal = X[:, 0].astype(float)
    targets = pd.DataFrame({"near a million": 1e6 + signal, "vast": 1e60 * signal, "constant": 3})
    regressor = GramRegressor(300).fit(X, targets[names])
    session = exported(regressor)
    [predicted] = session.run(["predictions"], {"X": FRESH})
    expected = regressor.predict(FRESH).reshape(len(FRESH), len(names))
    assert (np.abs(predicted - expected) <= 2e-3 * expected.std(axis=0) + 1e-12).all()
    assert json.loads(session.get_modelmeta().custom_metadata_map["target_names"]) == names


def test_a_model_of_whole_rows_says_what_it_takes(tmp_path):
    rows = pd.DataFrame({"size": X[:, 0], "colour": np.where(X[:, 1] > 1, "red", "blue")})
    learner = Learner(n_components=300)
    learner.learn(rows, y)
    with pytest.warns(UserWarning, match="takes no columns"):
        learner.export(tmp_path / "rows.onnx")
    session = runtime.InferenceSession(str(tmp_path / "rows.onnx"))
    assert "Learner.vectors" in session.get_modelmeta().custom_metadata_map["input"]
    [labels] = session.run(["label"], {"X": learner.vectors(rows).astype(np.float32)})
    assert (labels == learner.predict(rows)).mean() >= 0.99


def test_a_saved_model_is_not_written_over(tmp_path):
    classifier = small().fit(X, y)
    classifier.save(tmp_path / "model")
    with pytest.raises(ValueError, match="would be lost"):
        classifier.export_onnx(tmp_path / "model")
    assert GramClassifier.load(tmp_path / "model").digest() == classifier.digest()


def test_kept_examples_leave_no_trace(tmp_path):
    small(keep_examples=True).fit(X, y).export_onnx(tmp_path / "kept.onnx")
    small().fit(X, y).export_onnx(tmp_path / "plain.onnx")
    assert (tmp_path / "kept.onnx").read_bytes() == (tmp_path / "plain.onnx").read_bytes()


def test_a_readout_only_model_gives_the_same_file(tmp_path):
    classifier = small().fit(X, y)
    classifier.save(tmp_path / "small", readout_only=True)
    classifier.export_onnx(tmp_path / "full.onnx")
    GramClassifier.load(tmp_path / "small").export_onnx(tmp_path / "small.onnx")
    assert (tmp_path / "small.onnx").read_bytes() == (tmp_path / "full.onnx").read_bytes()


def test_the_interface_and_the_metadata(exported, tmp_path):
    table = pd.DataFrame(X).add_prefix("column ")
    session = exported(small(encoder="text:an/encoder").fit(table, y))
    ports = [(port.name, port.type) for port in session.get_inputs() + session.get_outputs()]
    assert ports == [
        ("X", "tensor(float)"),
        ("label", "tensor(int64)"),
        ("probabilities", "tensor(float)"),
        ("unsure", "tensor(bool)"),
    ]
    assert session.get_modelmeta().custom_metadata_map == {
        "task": "classes",
        "encoder": "text:an/encoder",
        "classes": "[0, 1, 2, 3]",
        "feature_names": json.dumps(list(table)),
    }
    assert {node.domain for node in onnx.load(str(tmp_path / "model.onnx")).graph.node} == {""}


def test_only_an_earlier_export_is_replaced(exported, tmp_path):
    classifier = small().fit(X, y)
    exported(classifier)
    classifier.save(tmp_path / "learner.onnx")
    (tmp_path / "empty.onnx").touch()
    onnx.save(onnx.ModelProto(producer_name="pytorch"), str(tmp_path / "foreign.onnx"))
    for name in ("model.onnx", "empty.onnx"):
        classifier.export_onnx(tmp_path / name)
    for name in ("learner.onnx", "foreign.onnx"):
        with pytest.raises(ValueError, match="would be lost"):
            classifier.export_onnx(tmp_path / name)


def test_without_the_extra_nothing_is_written(tmp_path):
    code = """
        import sys
        sys.modules["onnx"] = None
        from gram_mlx._engine.format import onnx
        try:
            onnx.save(None, sys.argv[1])
        except ImportError as error:
            print(error)
    """
    assert "the extra [onnx]" in run_python(code, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
