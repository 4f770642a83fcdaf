"""Tasks that the file gives, as in domain-incremental work."""

import numpy as np
import pytest
from support import blobs

from gram_mlx import GramClassifier, experiment


def domains(seed):
    """Three classes in two domains, of which the second swaps two of them and is larger."""
    (early, y_early), (late, y_late) = blobs(3, 4, 9, seed), blobs(3, 12, 9, seed + 1)
    task = np.repeat(["summer", "autumn"], [12, 36])
    return np.r_[early, late], np.r_[y_early, np.array([1, 0, 2])[y_late]], task


def arrays(**changes):
    names = "x_train", "y_train", "task_train", "x_test", "y_test", "task_test"
    given = dict(zip(names, domains(0) + domains(2), strict=True)) | changes
    return {name: value for name, value in given.items() if value is not None}


def run(features, out, **settings):
    return experiment.run(
        features, out=out, n_components=100, seeds=1, progress=False, figures=(), **settings
    )


def test_each_domain_is_taught_in_turn_and_tested_on_its_own_rows(tmp_path):
    np.savez(tmp_path / "f.npz", **arrays())
    gram = run(tmp_path / "f.npz", tmp_path)["seeds"][0]["gram"]
    (x, y, _), (x_test, y_test, _) = domains(0), domains(2)
    first = GramClassifier(100).fit(x[:12], y[:12]).score(x_test[:12], y_test[:12])
    both = GramClassifier(100).fit(x, y)
    last = [both.score(x_test[:12], y_test[:12]), both.score(x_test[12:], y_test[12:])]
    assert gram["accuracy_matrix"] == [[first], last]
    assert gram["mean_forgetting"] == pytest.approx(first - last[0])
    assert gram["mean_forgetting"] > 0.3
    assert gram["digest"] == both.digest()
    assert "(summer, seed 0)" in (tmp_path / "report.md").read_text()


def test_test_rows_need_no_task_and_unsplit_rows_may_have_one(tmp_path):
    gram = run(arrays(task_test=None), tmp_path)["seeds"][0]["gram"]
    assert gram["accuracy_after_task"][0] < 0.6 < gram["final_accuracy"]
    assert gram["older_classes"] == 3
    x, y, task = domains(0)
    found = run({"x": x, "y": y, "task": np.where(task == "summer", 10, 9)}, tmp_path)
    assert found["data"]["tasks"] == ["9", "10"]


@pytest.mark.parametrize(
    ("changes", "settings"),
    [
        ({"task_train": None}, {}),
        ({"task_train": np.zeros(5)}, {}),
        ({"task_train": np.zeros(48), "task_test": None}, {}),
        ({"task_test": np.repeat(["summer"], 48)}, {}),
        ({"task": np.zeros(48)}, {}),
        ({}, {"tasks": 2}),
        ({}, {"blurry": 10}),
    ],
)
def test_tasks_that_do_not_fit_are_refused(tmp_path, changes, settings):
    with pytest.raises(ValueError, match="task"):
        run(arrays(**changes), tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()
