"""Accuracy and forgetting on a case worked out on paper."""

import numpy as np
import pytest

from gram_mlx.experiment._stream import summarise


def test_summary_of_three_tasks():
    tasks = [np.array([3, 0]), np.array([1]), np.array([2])]
    totals = np.array([10, 10, 20, 10])
    # Class 0 is best after the second task, class 3 after the first, and class 1 at the end.
    right = np.array([[6, 0, 0, 10], [8, 5, 0, 8], [7, 6, 12, 5]])

    summary = summarise(right, totals, tasks, met=right > 0)

    assert summary["accuracy_matrix"] == [[0.8], [0.8, 0.5], [0.6, 0.6, 0.6]]
    assert summary["accuracy_after_task"] == [0.8, 0.7, 0.6]
    assert summary["final_accuracy"] == 0.6
    assert summary["average_incremental_accuracy"] == pytest.approx(0.7)
    assert summary["class_accuracy"] == [0.7, 0.6, 0.6, 0.5]
    assert summary["class_forgetting"] == [0.1, 0.0, 0.0, 0.5]
    assert summary["mean_forgetting"] == pytest.approx(0.2)
    assert summary["worst_forgetting"] == 0.5
    assert (summary["classes_below_best"], summary["older_classes"]) == (2, 3)


def test_accuracy_counts_the_rows_of_every_class_met_even_before_its_task():
    right, tasks = np.array([[1, 1], [1, 0]]), [np.array([0]), np.array([1])]
    summary = summarise(right, np.array([1, 3]), tasks, met=np.ones((2, 2), bool))
    assert summary["accuracy_after_task"] == [0.5, 0.25]
    assert summary["accuracy_matrix"] == [[1.0], [1.0, 0.0]]
