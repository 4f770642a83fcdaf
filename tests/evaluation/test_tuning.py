"""A model that tunes itself predicts better, and its choices follow from its examples alone."""

import copy
import json
import pickle
import warnings

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import f1_score, log_loss
from sklearn.pipeline import make_pipeline
from support import blobs

from gram_mlx import GramClassifier, GramRegressor, GramTagger, Learner, ModelFileError
from gram_mlx._engine.format import codec, storage
from gram_mlx._evaluation import sample
from gram_mlx._system.tuning import Tuning

R = 400
ESTIMATORS = {"classes": GramClassifier, "tags": GramTagger, "numbers": GramRegressor}
each_task = pytest.mark.parametrize("task", ESTIMATORS)


@pytest.fixture(params=["whole", "sampled"])
def sample_size(request, monkeypatch):
    if request.param == "sampled":
        monkeypatch.setattr(sample, "MOST_ROWS", 200)


def noisy(task="classes", rows=300, seed=0):
    """Rows whose targets follow the first two columns, but only roughly."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, 32))
    signal = X[:, :2] + 0.8 * random.standard_normal((rows, 2))
    if task == "classes":
        return X, (signal[:, 0] > 0.8).astype(int)
    return X, (signal > 0.8).astype(int) if task == "tags" else signal


def plain(X, y, task="classes", **settings):
    return ESTIMATORS[task](R, keep_examples=True, **settings).fit(X, y)


def tuned(X, y, task="classes", **settings):
    return ESTIMATORS[task](R, tune=True, **settings).fit(X, y)


def choices(estimator, path):
    """All that a saved file says of its tuning."""
    estimator.save(path)
    return storage.load(path).settings.named("alpha", "balance", "threshold", "tuning")


def test_noisy_lopsided_classes_gain_accuracy_and_honest_probabilities(sample_size):
    (X, y), (X_new, y_new) = noisy(rows=500), noisy(rows=3000, seed=1)
    before, after = plain(X, y), tuned(X, y)
    assert after.alpha_ >= 0.3
    assert after.score(X_new, y_new) > before.score(X_new, y_new) + 0.05
    shares = after.predict_proba(X_new)
    assert log_loss(y_new, shares) < 0.8 * log_loss(y_new, before.predict_proba(X_new))
    assert shares.max(axis=1).mean() == pytest.approx(after.score(X_new, y_new), abs=0.04)
    assert (shares.argmax(axis=1) == after.predict(X_new)).all()


@pytest.mark.parametrize("task", ["tags", "numbers"])
def test_noisy_tags_and_numbers_gain(task, sample_size):
    (X, y), new = noisy(task), noisy(task, 2000, seed=1)
    assert tuned(X, y, task).score(*new) > plain(X, y, task).score(*new) + 0.02


def test_clean_numbers_get_a_smaller_alpha():
    X = np.random.default_rng(0).standard_normal((200, 3))
    assert tuned(X, np.sin(2 * X[:, 0]), "numbers", scaling="standard").alpha_ < 0.1


def test_more_classes_than_fit_in_the_sample(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 200)
    (X, y), (X_new, y_new) = blobs(30, 12, 3), blobs(30, 60, 3, seed=1)
    model = tuned(X, y)
    confidence = model.predict_proba(X_new).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X_new, y_new), abs=0.07)


@each_task
def test_the_samples_scores_are_those_of_refitting(task):
    X, y = noisy(task, 12)
    model = plain(X, y, task)._model
    picked = sample.Sample(model)
    targets = model.task.dense(picked.batch.labels, list(model.counts()))
    for alpha in (0.01, 3):
        found = picked.left_out(targets, alpha)
        for row in range(3):
            refitted = model.emptied()
            refitted.add(
                picked.batch.without(np.array([row])), list(model.class_counts()) * (task == "tags")
            )
            expected = refitted.readout(alpha).scores(picked.batch.rows[row : row + 1], 0)
            np.testing.assert_allclose(found[row], expected[0], atol=1e-8)


@each_task
def test_the_saved_choices_depend_on_the_examples_alone(task, sample_size, tmp_path):
    (X, y), (X_other, y_other) = noisy(task, 450), noisy(task, 40, seed=2)
    X[:20] = X[20:40]  # Copies, some under other labels.
    expected = choices(tuned(X, y, task), tmp_path / "m")
    assert expected["alpha"] != 0.1

    first, *rest = np.array_split(np.random.default_rng(0).permutation(len(y)), [9, 200, 445])
    grown = tuned(X[first], y[first], task)
    for part in rest:
        grown.partial_fit(X[part], y[part]).predict(X[:1])
    assert choices(grown, tmp_path / "m") == expected

    merged = tuned(X[300:], y[300:], task).merge(tuned(X[:300], y[:300], task))
    assert choices(merged, tmp_path / "m") == expected

    assert choices(merged.partial_fit(X_other, y_other), tmp_path / "m")["tuning"].pending == 0
    loaded = ESTIMATORS[task].load(tmp_path / "m").forget(X_other, y_other)
    assert choices(loaded, tmp_path / "m") == expected


@each_task
def test_a_learners_choices_survive_corrections_and_sync(task, tmp_path):
    (X, y), (X_other, y_other) = noisy(task, 200), noisy(task, 200, seed=2)
    ids = np.arange(200)
    expected = choices(tuned(X, y, task), tmp_path / "m")

    learner = Learner(task=task, n_components=R)
    learner.learn(X, np.concatenate([y_other[:9], y[9:]]), ids)
    learner.predict(X[:1])
    learner.correct(ids[:9], y[:9])
    assert choices(learner, tmp_path / "m") == expected

    learner.sync(np.vstack([X[150:], X_other]), np.concatenate([y[150:], y]), confirm=True)
    assert choices(learner, tmp_path / "m") != expected
    learner.sync(X[::-1], y[::-1], confirm=True)
    assert choices(learner, tmp_path / "m") == expected


def test_a_learner_and_its_estimator_show_one_choice():
    X, y = noisy()
    learner, alone = Learner(n_components=R), tuned(X, y)
    learner.learn(X, y)
    assert learner.estimator.alpha_ == alone.alpha_ != 0.1
    np.testing.assert_allclose(learner.predict_proba(X), alone.predict_proba(X), atol=1e-9)
    predictions = list(learner.predictions(X))
    assert [each.unsure for each in predictions] == alone.unsure(X).tolist()
    top = [each.probability for each in predictions]
    np.testing.assert_allclose(top, alone.predict_proba(X).max(axis=1), atol=1e-9)

    learner.estimator.alpha = 0.02
    learner.learn(*noisy(seed=1))
    assert learner.estimator.alpha_ == 0.02
    origins = learner.info().tuning
    assert (origins["alpha"], origins["balance"]) == ("given", "chosen")


def test_a_learners_tags_get_honest_probabilities():
    (X, y), (X_new, y_new) = noisy("tags"), noisy("tags", 3000, seed=1)
    learner = Learner(task="tags", n_components=R)
    learner.learn(X, y)
    shares = learner.predict_proba(X_new)
    for side in (shares < 0.2, shares > 0.4):
        assert shares[side].mean() == pytest.approx(y_new[side].mean(), abs=0.06)


def test_tags_of_one_example_each_are_not_all_given_to_every_row():
    X = np.random.default_rng(0).standard_normal((112, 64)) + 1
    learner = Learner(task="tags", n_components=R)
    learner.learn(X[:12], [[f"a{row}", f"b{row}"] for row in range(12)])
    assert np.mean([len(tags) for tags in learner.predict(X[12:])]) < 6


def test_without_tuning_a_learner_is_the_plain_estimator():
    X, y = noisy()
    learner = Learner(n_components=R, tune=False)
    learner.learn(X, y)
    assert np.array_equal(learner.predict_proba(X), plain(X, y).predict_proba(X))


def test_a_model_that_forgets_everything_returns_to_the_defaults(tmp_path):
    X, y = noisy()
    found = choices(tuned(X, y).forget(X, y), tmp_path / "m")
    assert list(found.values()) == [0.1, 0.5, None, Tuning(is_on=True, classes=0)]


def test_a_few_examples_keep_the_default_alpha():
    alphas = [tuned(*blobs(2, 8, 1, seed)).alpha_ for seed in range(10)]
    assert alphas.count(0.1) >= 8


@pytest.mark.parametrize(
    ("task", "y"),
    [
        ("classes", ["a"] * 8),
        ("classes", ["a"] * 7 + ["b"]),
        ("classes", list(range(8))),
        ("classes", [0, 1] * 4),
        ("tags", [[]] * 8),
        ("tags", [["a"]] * 8),
        ("numbers", [3.0] * 8),
        ("numbers", [1e300, -1e300] + [0.0] * 6),
    ],
)
@pytest.mark.parametrize("rows", [np.eye(8, 32), np.ones((8, 32))], ids=["apart", "alike"])
def test_degenerate_examples_give_a_model_that_saves(task, y, rows, tmp_path):
    model = plain(rows, y, task)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        model.set_params(tune=True).save(tmp_path / "m")
    assert np.array_equal(ESTIMATORS[task].load(tmp_path / "m").predict(rows), model.predict(rows))


def test_a_new_class_is_not_tuned_away():
    (X, y), (X_new, y_new) = blobs(4, 150, 3), blobs(4, 300, 3, seed=1)
    before = plain(X[145:], y[145:])
    after = tuned(X[150:], y[150:]).partial_fit(X[145:150], y[145:150])
    assert after.alpha_ > 0.1
    f1 = [f1_score(y_new == 0, model.predict(X_new) == 0) for model in (before, after)]
    assert f1[1] >= f1[0] > 0.2


def test_a_rare_event_is_no_longer_over_predicted():
    def events(rare, common, seed):
        X = np.random.default_rng(seed).standard_normal((rare + common, 32))
        X[:rare, 0] += 6
        return X, np.arange(len(X)) < rare

    (X, y), (X_new, y_new) = events(5, 300, 0), events(50, 3000, 1)
    f1 = [f1_score(y_new, model.predict(X_new)) for model in (plain(X, y), tuned(X, y))]
    assert f1[1] > f1[0] + 0.2


@pytest.mark.parametrize("alpha", [0.05, 3, 30])
def test_unsure_keeps_its_rates_at_any_alpha(alpha):
    (X, y), (X_new, y_new) = blobs(5, 40, 4), blobs(10, 200, 4, seed=1)
    usual, flagged = plain(X, y).unsure(X_new), tuned(X, y, alpha=alpha).unsure(X_new)
    assert flagged[y_new < 5].mean() == pytest.approx(usual[y_new < 5].mean(), abs=0.04)
    assert flagged[y_new >= 5].mean() > usual[y_new >= 5].mean() - 0.05


def test_unsure_does_not_flag_most_rows_of_broad_classes():
    random = np.random.default_rng(0)
    y = np.arange(1050) % 5
    X = 2 * np.eye(64)[y] + random.standard_normal((len(y), 64))
    assert plain(X[:50], y[:50]).unsure(X[50:]).mean() > 0.5
    assert 0.05 < tuned(X[:50], y[:50]).unsure(X[50:]).mean() < 0.35


def test_a_small_change_keeps_the_choice_until_the_model_is_saved(tmp_path, monkeypatch):
    X, y = noisy()
    model, picks, pick = tuned(X[:200], y[:200]), [], sample._pick
    model.predict(X[:1])
    monkeypatch.setattr(sample, "_pick", lambda model: picks.append(model.rows()) or pick(model))
    for stop in (210, 220, 290, 300):
        model.partial_fit(X[model.class_count_.sum() : stop], y[model.class_count_.sum() : stop])
        model.predict(X[:1])
    for _ in range(2):
        model.save(tmp_path / "m")
    assert picks == [290, 300]


def test_given_settings_stay(tmp_path):
    X, y = noisy()
    model = tuned(X[:150], y[:150], alpha=0.02).tune_unsure(accuracy=0.9)
    threshold = model.unsure_threshold_
    assert (model.alpha_, model.balance_ < 0.5) == (0.02, True)
    model.set_params(balance=0.7).save(tmp_path / "m")
    model = GramClassifier.load(tmp_path / "m").partial_fit(X[150:], y[150:])
    assert (model.alpha_, model.balance_, model.unsure_threshold_) == (0.02, 0.7, threshold)


def test_settings_that_were_tuned_on_request_stay():
    X, y = noisy("tags")
    tagger = tuned(X[:100], y[:100], "tags").tune_alpha(alphas=[0.07]).tune_threshold()
    threshold = tagger.threshold_
    tagger.partial_fit(X[100:], y[100:])
    assert (tagger.alpha_, tagger.threshold_) == (0.07, threshold)


def test_giving_alpha_calibrates_again():
    X, y = noisy()
    later, at_once = tuned(X, y).set_params(alpha=0.01), tuned(X, y, alpha=0.01)
    np.testing.assert_allclose(later.predict_proba(X), at_once.predict_proba(X), atol=1e-9)


def test_copies_and_exports_follow_the_choice(tmp_path):
    X, y = noisy()
    model = tuned(X[:200], y[:200])
    model.save(tmp_path / "small", readout_only=True)
    copies = [pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    for other in [GramClassifier.load(tmp_path / "small"), *copies]:
        np.testing.assert_allclose(other.predict_proba(X), model.predict_proba(X), atol=1e-9)
        assert (other.unsure(X) == model.unsure(X)).all()
    assert clone(model).get_params() == model.get_params()
    expected = choices(tuned(X, y), tmp_path / "m")
    assert choices(copies[0].partial_fit(X[200:], y[200:]), tmp_path / "m") == expected
    assert choices(copies[1].fit(X, y), tmp_path / "m") == expected


@each_task
def test_tuning_survives_a_clone_a_pipeline_and_setting_the_same_parameters(task, tmp_path):
    X, y = noisy(task)
    expected = choices(tuned(X, y, task), tmp_path / "m")
    learner = Learner(task=task, n_components=R)
    learner.learn(X[:8], y[:8])
    for few in (tuned(X[:8], y[:8], task), learner.estimator):
        assert few.alpha_ != expected["alpha"]
        assert choices(make_pipeline(clone(few)).fit(X, y)[0], tmp_path / "m") == expected
        few.set_params(**few.get_params()).partial_fit(X[8:], y[8:])
        assert choices(few, tmp_path / "m") == expected
    assert (
        choices(clone(ESTIMATORS[task].load(tmp_path / "m")).fit(X, y), tmp_path / "m") == expected
    )


def test_tuning_can_be_turned_on_and_off():
    X, y = noisy()
    model, untuned = plain(X, y), plain(X, y).predict_proba(X)
    model.set_params(tune=True)
    np.testing.assert_allclose(model.predict_proba(X), tuned(X, y).predict_proba(X), atol=1e-9)
    np.testing.assert_allclose(model.set_params(tune=False).predict_proba(X), untuned, atol=1e-9)
    with pytest.raises(ValueError, match="keep_examples=True"):
        GramClassifier(R).fit(X, y).set_params(tune=True).predict(X)


@pytest.mark.filterwarnings("error")
def test_a_model_that_drops_its_examples_keeps_its_last_choice(tmp_path):
    X, y = noisy()
    model = tuned(X[:200], y[:200], keep_examples=True)
    alpha = model.alpha_
    model.set_params(keep_examples=False).partial_fit(X[200:], y[200:]).save(tmp_path / "m")
    assert (model.tune, model.alpha, model.alpha_) == (False, alpha, alpha)
    assert Learner.load(tmp_path / "m").info().examples_kept == 0


@pytest.mark.filterwarnings("error")
def test_a_learner_that_keeps_no_examples_is_silent(tmp_path):
    X, y = noisy()
    learner = Learner(keep_examples=False, n_components=R)
    learner.learn(X, y)
    learner.save(tmp_path / "m")
    assert learner.predict(X) == plain(X, y).predict(X).tolist()


@pytest.mark.parametrize(
    "fault",
    [
        {"on": "yes"},
        {"given": ["gamma"]},
        {"calibration": {"power": -1, "floor": 0.1, "shift": 0, "least": 0}},
        {"calibration": {"power": 3, "floor": float("nan"), "shift": 0, "least": 0}},
        {"calibration": [3]},
        {"rare_balance": 7},
        {"pending": None},
    ],
    ids=json.dumps,
)
def test_a_file_with_impossible_choices_is_refused(fault, tmp_path, monkeypatch):
    model, to_json = tuned(*noisy(rows=20)), codec._tuning_json
    monkeypatch.setattr(codec, "_tuning_json", lambda tuning: to_json(tuning) | fault)
    model.save(tmp_path / "m")
    with pytest.raises(ModelFileError):
        GramClassifier.load(tmp_path / "m")
