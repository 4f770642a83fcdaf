"""Small inputs of kinds that similar tools get wrong."""

import warnings

import numpy as np
import oracle
import pytest
from safetensors.numpy import load_file
from support import blobs, run_python, small, weights_of

from gram_mlx import GramClassifier


@pytest.mark.parametrize(("first", "late"), [([7, 3], 1000), (["b", "a"], "zebra crossing")])
def test_a_label_unknown_at_the_start(first, late):
    X, _ = blobs(3, 1, 8)
    classifier = small().partial_fit(X[:2], first).partial_fit(X[2:], [late])
    assert classifier.classes_.tolist() == [*sorted(first), late]
    assert classifier.predict(X).tolist() == [*first, late]
    with pytest.raises(ValueError, match="mix"):
        classifier.partial_fit(X[:1], ["7" if late == 1000 else 7])


def test_old_classes_are_not_lost():
    X, y = blobs(6, 100, 3)
    classifier = small().partial_fit(X[y == 0], y[y == 0])
    assert set(classifier.predict(X)) == {0}
    assert (classifier.predict_proba(X) == 1).all()
    for label in range(1, 6):
        classifier.partial_fit(X[y == label], y[y == label])
    assert classifier.digest() == small().fit(X, y).digest()


@pytest.mark.parametrize("scaling", ["l2", "standard"])
def test_order_does_not_change_the_answer(scaling):
    X, y = blobs(6, 50, 8)
    forward, backward = (small(scaling=scaling).fit(X[::s], y[::s]) for s in (1, -1))
    assert forward.digest() == backward.digest()


def test_a_loaded_model_goes_on_in_a_new_process(tmp_path):
    X, y = blobs(3, 20, 3)
    labels = np.array(list("ABC"))[y]
    small().fit(X[y < 2], labels[y < 2]).save(tmp_path / "model")
    np.save(tmp_path / "c.npy", X[y == 2])
    code = """
        import sys, numpy as np, gram_mlx
        model = gram_mlx.GramClassifier.load(sys.argv[1])
        print(model.partial_fit(np.load(sys.argv[2]), ["C"] * 20).digest())
    """
    digest = run_python(code, tmp_path / "model", tmp_path / "c.npy")
    assert digest == small().fit(X, labels).digest()


def test_probabilities_are_not_flat():
    classifier = small(1000).fit(*blobs(30, 50, 8))
    X, y = blobs(30, 20, 8, seed=1)
    confidence = classifier.predict_proba(X).max(axis=1).mean()
    assert confidence == pytest.approx(classifier.score(X, y), abs=0.05)


def test_rare_classes_do_not_vanish():
    X, y = blobs(2, 1000, 3)
    classifier = small(1000).fit(X[:1010], y[:1010])
    rare = X[1010:], y[1010:]
    assert classifier.score(*rare) > classifier.set_params(balance=0).score(*rare) + 0.2


def test_a_gram_matrix_that_is_barely_positive_definite():
    X = np.random.default_rng(0).standard_normal((20_000, 2))
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    classifier = small(256, scaling="standard", alpha=1e-6).fit(X, y)
    features = classifier.feature_map_.transform(X)
    for alpha in (1e-6, 1e-30):  # Rounding the cosines keeps these features at full rank.
        weights = weights_of(classifier.set_params(alpha=alpha))
        assert np.abs(weights - oracle.ridge(features, y, alpha)).max() < 1e-6


def test_a_singular_gram_matrix_is_an_error_and_the_model_lives_on():
    X, y = blobs(2, 20, 8)
    classifier = small(256, alpha=1e-30).fit(X, y)
    with pytest.raises(ValueError, match=r"alpha=1e-30 is too small.*Set alpha to 4e-08"):
        classifier.predict(X)
    assert classifier.set_params(alpha=4e-8).score(X, y) == 1


@pytest.mark.parametrize("training_jitter", [0, 1e-9])
def test_near_constant_columns_do_not_explode(training_jitter):
    (X, y), (test, truth) = blobs(6, 50, 4), blobs(6, 50, 4, seed=1)
    noise = np.random.default_rng(0).standard_normal(len(X))
    X[:, 31], test[:, 31] = 0.1 + training_jitter * noise, 0.1
    classifier = small(500, scaling="standard").fit(X, y)
    clean = classifier.score(test, truth)
    test[:, 31] += 1e-7 * noise
    assert classifier.score(test, truth) == clean > 0.85


def test_automatic_ridge_finds_the_best_and_warns_at_the_edge():
    classifier, held_out = small(1000).fit(*blobs(6, 100, 3)), blobs(6, 100, 3, seed=1)
    scores = [classifier.set_params(alpha=a).score(*held_out) for a in 10.0 ** np.arange(-4, 3)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The best alpha")
        classifier.set_params(alpha=0.1).tune_alpha(*held_out)
    assert classifier.score(*held_out) >= max(scores) - 0.02 > min(scores)
    with pytest.warns(UserWarning, match="edge of the range tried, so a larger"):
        classifier.tune_alpha(*held_out, alphas=[1e-4, 1e-3, 1e-2])
    assert classifier.alpha == 1e-2


def test_a_bad_batch_does_not_poison_the_model():
    X, y = blobs(3, 10, 3)
    classifier = small().fit(X, y)
    digest = classifier.digest()
    with pytest.raises(ValueError, match=r"X has 33 features.*expecting 32"):
        classifier.partial_fit(np.ones((2, 33)), [0, 1])
    X[-1, 4] = np.nan
    with pytest.raises(ValueError, match="NaN at row 29, column 4"):
        classifier.partial_fit(X, y + 1)
    assert classifier.digest() == digest
    assert classifier.classes_.tolist() == [0, 1, 2]


def test_none_of_these():
    classifier = GramClassifier().fit(*blobs(6, 50, 8))
    X, y = blobs(21, 50, 8, seed=1)
    assert classifier.unsure(X[y == 20]).mean() > 0.9
    assert not classifier.unsure(X[y < 6]).any()


def test_an_example_can_be_taken_back_once():
    X, y = blobs(6, 100, 3)
    classifier = small().fit(X, y).forget(X[y == 5], y[y == 5])
    assert classifier.digest() == small().fit(X[y < 5], y[y < 5]).digest()
    assert classifier.classes_.tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(ValueError, match=r"already forgotten.*and 95 more"):
        classifier.forget(X[y == 5], y[y == 5])


def test_models_combine_with_alpha_counted_once():
    X, y = blobs(3, 20, 3)
    labels = np.array(["cat", "dog", "ant"])[y]
    merged = small().fit(X[:30], labels[:30]).merge(small().fit(X[30:], labels[30:]))
    assert merged.digest() == small().fit(X, labels).digest()
    joint = oracle.ridge(merged.feature_map_.transform(X), labels, alpha=0.1)
    assert np.abs(weights_of(merged) - joint).max() < 1e-8


def test_string_labels_load_from_arrays_and_json_alone(tmp_path, monkeypatch):
    X, y = blobs(2, 5, 8)
    labels = np.array(["rosé", "猫"])[y]
    small().fit(X, labels).save(tmp_path / "model")
    assert all(array.dtype.kind in "iuf" for array in load_file(tmp_path / "model").values())
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.delattr(f"pickle.{name}")
    np.testing.assert_array_equal(GramClassifier.load(tmp_path / "model").predict(X), labels)
