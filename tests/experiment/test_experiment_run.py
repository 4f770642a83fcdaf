"""The experiment from end to end."""

import json
from functools import partial

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from gram_mlx import GramClassifier, experiment
from gram_mlx.experiment import _data, _settings
from gram_mlx.experiment._joint import PASS_ROWS, JointRidge, approximate_inverse, unrounded

SMALL = {"n_components": 200, "progress": False, "figures": ()}


@pytest.fixture(scope="module", params=["default", "original"])
def digits(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return experiment.run(out=folder, preset=request.param, seeds=2, tasks=3, **SMALL), folder


def blobs(sizes=(12, 12, 30, 8, 12, 12)):
    x, y = make_blobs(list(sizes), n_features=40, cluster_std=12, random_state=0)
    return {"x": x, "y": y}


def test_task_by_task_equals_the_joint_fit(digits):
    for seed in digits[0]["seeds"]:
        assert seed["gram"]["final_accuracy"] == seed["joint"]["final_accuracy"] > 0.85
        assert seed["joint"]["predictions_that_differ"] == 0
        assert seed["joint"]["largest_weight_difference"] < 1e-8
        # Rounding the cosines moves the weights, and hardly moves the accuracy.
        assert seed["joint_unrounded"]["largest_weight_difference"] > 1e-5
        unrounded = seed["joint_unrounded"]["final_accuracy"]
        assert unrounded == pytest.approx(seed["gram"]["final_accuracy"], abs=0.02)


def test_order_changes_backprop_and_not_the_gram_learner(digits):
    for seed in digits[0]["seeds"]:
        orders = seed["orders"]
        assert len(orders) == (4 if seed["seed"] == 0 else 2)
        every = orders + seed["backprop_orders"]
        assert len({tuple(order["order"]) for order in every}) == 4
        assert {order["digest"] for order in orders} == {seed["gram"]["digest"]}
        assert {order["gram"] for order in orders} == {seed["gram"]["final_accuracy"]}
        assert len({order["backprop"] for order in every}) > 1


def test_the_record_matches_a_plain_fit_with_the_recorded_settings(digits):
    metrics, data = digits[0], _data.load(None)
    names = ("n_components", "gamma", "alpha", "scaling", "balance")
    settings = {name: metrics["settings"][name] for name in names}
    for seed in metrics["seeds"]:
        model = GramClassifier(**settings, random_state=seed["seed"])
        model.fit(data.x_train, data.y_train)
        assert seed["gram"]["digest"] == model.digest()
        assert seed["gram"]["final_accuracy"] == model.score(data.x_test, data.y_test)
        assert sorted(np.concatenate(seed["tasks"])) == list(range(10))
    assert metrics["seeds"][0]["tasks"] != metrics["seeds"][1]["tasks"]


def test_more_examples_help(digits):
    for seed in digits[0]["seeds"]:
        results = seed["data_efficiency"]
        assert [result["shots"] for result in results] == [5, 10, 25, 100]
        assert results[0]["gram"] < results[-1]["gram"]


def test_backprop_gets_the_steps_that_validated_best(digits):
    for seed in digits[0]["seeds"]:
        for result in [seed["backprop"], *seed["data_efficiency"]]:
            scores = {row["steps"]: row["validation_accuracy"] for row in result["step_search"]}
            assert scores[result["steps"]] == max(scores.values())
            assert result["steps"] < max(scores), "the search stopped while steps still helped"


def test_the_folder_holds_the_metrics_and_the_report(digits):
    metrics, folder = digits
    assert json.loads((folder / "metrics.json").read_text("utf-8")) == metrics
    assert metrics["environment"]
    report = (folder / "report.md").read_text("utf-8")
    finals = [100 * seed["gram"]["final_accuracy"] for seed in metrics["seeds"]]
    assert f"{np.mean(finals):.2f} ± {np.std(finals, ddof=1):.2f}" in report
    assert all(seed["gram"]["digest"] in report for seed in metrics["seeds"])
    assert "Only the first seed teaches the Gram learner in every" in " ".join(report.split())
    assert "does not mean that nothing is forgotten" in report
    assert ("not strictly online" in report) == (metrics["settings"]["preset"] == "original")


def test_the_joint_fits_need_no_second_gram_matrix():
    data = _data.load(None)
    model = GramClassifier(300).fit(data.x_train, data.y_train)
    weights, rows = np.vstack([model.coef_.T, model.intercept_]), []

    def cosines(x):
        rows.append(len(x))
        return unrounded(model.feature_map_)(x)

    joint = JointRidge(cosines, data.scaled("l2").x_train, data.y_train, model.alpha)
    refined = joint.solve_approximately(weights, partial(approximate_inverse, model._model))
    assert max(rows) <= PASS_ROWS
    direct = joint.solve_directly()
    assert np.abs(refined - direct).max() < 2e-3 * np.abs(weights - direct).max()


def test_a_learner_that_depends_on_order_is_shown_up(tmp_path, monkeypatch):
    def lose_the_first_row(self, x, y, partial_fit=GramClassifier.partial_fit):
        start = 0 if hasattr(self, "classes_") else 1
        return partial_fit(self, x[start:], y[start:])

    monkeypatch.setattr(GramClassifier, "partial_fit", lose_the_first_row)
    (seed,) = experiment.run(blobs(), out=tmp_path, seeds=1, **SMALL | {"n_components": 40})[
        "seeds"
    ]
    assert seed["joint"]["largest_weight_difference"] > 1e-3
    assert len({order["digest"] for order in seed["orders"]}) > 1
    assert len({order["gram"] for order in seed["orders"]}) > 1


def test_no_arm_is_tuned_on_the_test_set(tmp_path):
    data = _data.load(blobs())
    arrays = {key: getattr(data, key) for key in _data.SPLIT_KEYS}
    (first,) = experiment.run(arrays, out=tmp_path, seeds=1, baselines="all", **SMALL)["seeds"]
    arrays["x_test"] = -data.x_test
    (second,) = experiment.run(arrays, out=tmp_path, seeds=1, baselines="all", **SMALL)["seeds"]

    searches = dict.fromkeys(["acil", "slda", "logistic"], "search")
    for arm, key in (searches | {"backprop": "step_search", "ranpac": "ridges"}).items():
        assert first[arm][key] == second[arm][key]
        assert first[arm]["final_accuracy"] > second[arm]["final_accuracy"]


def test_small_classes_leave_out_the_larger_shot_counts(tmp_path, capsys):
    metrics = experiment.run(blobs(), out=tmp_path, seeds=1, n_components=200, figures=())
    assert [result["shots"] for result in metrics["seeds"][0]["data_efficiency"]] == [5]
    assert "leaving out 10 examples a class" in capsys.readouterr().err
    assert "fewer training examples: 10, 25, 100" in (tmp_path / "report.md").read_text("utf-8")
    assert metrics["seeds"][0]["joint"]["predictions_that_differ"] == 0


def test_the_smallest_data_set_runs(tmp_path):
    (seed,) = experiment.run(
        blobs([3, 3]), out=tmp_path, seeds=1, baselines="all", blurry=50, **SMALL
    )["seeds"]
    assert [order["order"] for order in seed["orders"]] == [[0, 1], [1, 0]]
    assert seed["data_efficiency"] == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "best"}, "Choose default or original"),
        ({"tasks": 7}, "at most 6 tasks"),
        ({"tasks": 1}, "number of tasks is 1"),
        ({"tasks": [6]}, "number of tasks is 1"),
        ({"tasks": [6, 0]}, "number of classes in a task is 0"),
        ({"tasks": [3, 2]}, "hold 5 classes in all"),
        ({"blurry": 0.1}, "whole percentage"),
        ({"blurry": 100}, "from 0 to 99"),
        ({"class_order": -1}, "Give a seed"),
        ({"orders": 0}, "number of orders is 0"),
        ({"backend": "cuda"}, "no back end 'cuda'"),
        ({"seeds": 0}, "number of seeds is 0"),
        ({"n_components": 2.5}, "number of components is 2.5"),
    ],
)
def test_bad_settings_write_nothing(tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        experiment.run(blobs(), out=tmp_path / "results", **settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_on_real_features_the_learner_equals_the_joint_fit_and_still_forgets(shared_data, tmp_path):
    with np.load(shared_data / "cifar100-dinov2-small.npz") as file:
        arrays = {}
        for side, every in [("train", 10), ("test", 2)]:
            x, y = file[f"x_{side}"][::every], file[f"y_{side}"][::every]
            arrays |= {f"x_{side}": x[y < 20], f"y_{side}": y[y < 20]}
    metrics = experiment.run(
        arrays,
        out=tmp_path,
        tasks=4,
        seeds=1,
        n_components=1000,
        baselines="all",
        orders=1,
        figures=(),
    )
    (seed,) = metrics["seeds"]

    assert seed["joint"]["predictions_that_differ"] == 0
    assert seed["gram"]["final_accuracy"] > max(0.9, seed["backprop"]["final_accuracy"])
    assert seed["gram"]["classes_below_best"] > 0
    for arm in _settings.BASELINES:  # A weakened baseline would flatter us.
        assert seed[arm]["final_accuracy"] > seed["gram"]["final_accuracy"] - 0.03
    assert 2e6 < seed["acil"]["bytes"] < 2e6 + 5 * 1000 * (384 + 2 * 20)
    assert 8 * 384 * 20 < seed["nearest_mean"]["bytes"] < 9 * 384 * 20
