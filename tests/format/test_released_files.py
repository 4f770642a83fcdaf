"""Models that the first release of format 2 saved open as they were, and go on learning.

The files in fixtures/v2-more are never made again. `expected.json` holds what that release said of
each: it had learned the first `rows` of `X`, and was asked about `queries`.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from gram_mlx import Files, Learner

FOLDER = Path(__file__).parents[1] / "fixtures" / "v2-more"
RECORD = json.loads((FOLDER / "expected.json").read_bytes())
X, QUERIES = np.array(RECORD["X"]), np.array(RECORD["queries"])
#: The tables held X under these names, with each column multiplied by its number.
COLUMNS = RECORD["table_columns"]
UNITS = list(COLUMNS.values())


def examples(expected, start, stop, folder):
    """Arguments for `learn`, in the form in which this model was given its examples."""
    labels = RECORD["labels"][expected["labels"]]
    if not expected.get("table"):
        return X[start:stop], labels[start:stop]
    rows = [
        [f"r{at}", *(f"{value:g}" for value in X[at] * UNITS), labels[at]]
        for at in range(start, stop)
    ]
    path = folder / "table.csv"
    path.write_text("".join(",".join(row) + "\n" for row in [["id", *COLUMNS, "label"], *rows]))
    return (Files(path, id_column="id"),)


def assert_predicts_as_released(learner, expected, has_changed=False):
    """The probabilities of an untuned classifier stay only until it changes."""
    queries = QUERIES * UNITS if expected.get("table") else QUERIES
    predictions = list(learner.predictions(queries, top=3))
    labels = [each.label for each in predictions]
    assert learner.predict(queries) == labels
    if expected["task"] == "numbers":
        np.testing.assert_allclose(labels, expected["predicted"], atol=1e-7)
        return
    # As JSON, 1 differs from 1.0 and from true.
    assert json.dumps(labels) == json.dumps(expected["predicted"])
    assert [each.unsure for each in predictions] == expected["unsure"]
    if has_changed and expected["task"] == "classes":
        return
    for each, top in zip(predictions, expected["top"], strict=True):
        assert dict(each.top) == pytest.approx(dict(top), abs=1e-8)


@pytest.mark.parametrize("name", RECORD["models"])
def test_a_released_model_opens_as_it_was(name):
    learner, expected = Learner.load(FOLDER / f"{name}.gram"), RECORD["models"][name]
    info = learner.info()
    assert learner.digest() == expected["digest"]
    assert (info.task, info.examples) == (expected["task"], expected["rows"])
    assert (info.examples_kept, info.threshold) == (expected["kept"], expected["threshold"])
    assert json.dumps(list(info.counts.items())) == json.dumps(expected["counts"])
    assert info.feature_names == (tuple(COLUMNS) if expected.get("table") else None)
    assert info.settings.items() >= expected["settings"].items()
    assert_predicts_as_released(learner, expected)


@pytest.mark.parametrize("name", RECORD["models"])
def test_a_released_model_learns_forgets_and_saves(name, tmp_path):
    learner, expected = Learner.load(FOLDER / f"{name}.gram"), RECORD["models"][name]
    rows, path = expected["rows"], tmp_path / "again.gram"
    assert learner.learn(*examples(expected, 0, 3, tmp_path)).already_known == 3

    more = examples(expected, rows, rows + 6, tmp_path)
    assert learner.learn(*more).added == 6
    learner.save(path)
    learner = Learner.load(path)
    assert learner.digest() == expected["digest_after_six_more"]

    assert learner.forget(*more).removed == 6
    learner.save(path)
    learner = Learner.load(path)
    assert learner.digest() == expected["digest"]
    assert_predicts_as_released(learner, expected, has_changed=True)

    if expected["kept"]:
        assert learner.forget(ids=["r0", "r1"]).removed == 2
    else:
        assert learner.forget(*examples(expected, 0, 2, tmp_path)).removed == 2
    learner.learn(*examples(expected, 0, 2, tmp_path))
    assert learner.digest() == expected["digest"]


@pytest.mark.parametrize("name", RECORD["pickles"])
def test_a_released_pickle_opens_and_goes_on(name, tmp_path):
    estimator = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    expected = RECORD["pickles"][name]

    def assert_as_released(estimator):
        assert estimator.digest() == expected["digest"]
        assert estimator.get_params().items() >= expected["params"].items()
        for method, right in expected["answers"].items():
            found = getattr(estimator, method)(QUERIES)
            if found.dtype.kind == "f":
                np.testing.assert_allclose(found, right, atol=1e-7)
            else:
                assert found.tolist() == right

    assert type(estimator).__name__ == expected["estimator"]
    assert_as_released(estimator)
    more = examples(expected, expected["rows"], expected["rows"] + 6, tmp_path)
    assert estimator.partial_fit(*more).digest() == expected["digest_after_six_more"]
    expected["answers"].pop("predict_proba", None)  # They stay only until it changes.
    estimator.forget(*more).save(tmp_path / "again.gram")
    assert_as_released(type(estimator).load(tmp_path / "again.gram"))
