"""Models, pickles and a journal of format 3 open as they were, and go on learning.

The files in fixtures/v3 are never made again. `expected.json` holds what release 0.3.0 said of
each, and the examples that it was then asked about and taught.
"""

import json
import pickle
import shutil
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from gram_mlx import Learner, ModelFileError

FOLDER = Path(__file__).parents[1] / "fixtures" / "v3"
RECORD = json.loads((FOLDER / "expected.json").read_bytes())


class Letters:
    tag = "letters-v1"

    def encode(self, items):
        return [[text.count(chr(97 + at)) + 0.5 for at in range(32)] for text in items]


def opened(name):
    if name.endswith(".pickle"):
        return pickle.loads((FOLDER / name).read_bytes())
    return Learner.load(FOLDER / name, Letters() if "texts" in name else None)


def assert_within(found, expected):
    """Equal as JSON, but for rounding errors, and for keys that later releases may add."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_within(found[key], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_within(*pair)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, abs=1e-7)
    else:
        assert (type(found), found) == (type(expected), expected)


def described(learner, queries):
    info = asdict(learner.info())
    found = {"digest": learner.digest(), "info": info | {"counts": list(info["counts"].items())}}
    found["predictions"] = list(map(asdict, learner.predictions(queries)))
    if info["examples_kept"]:
        found["examples"] = list(map(asdict, learner.examples()))[:3]
        found["counted"] = int(learner.audit().counted.sum())
    return found


@pytest.mark.parametrize("name", RECORD["learners"])
def test_a_learner_opens_as_it_was_and_goes_on(name, tmp_path):
    learner, expected = opened(name), RECORD["learners"][name]
    queries = expected["queries"]
    if name == "numbers.gram":  # It keeps its examples, so it gains error bars, and with them this.
        for each in expected["described"]["predictions"]:
            each["unsure"] = False
    assert_within(json.loads(json.dumps(described(learner, queries))), expected["described"])
    if not learner.info().readout_only:
        learner.learn(queries, expected["labels"])
        assert learner.digest() == expected["digest_after"]
        learner.forget(queries)
        learner.save(tmp_path / "again")
        assert Learner.load(tmp_path / "again").digest() == expected["described"]["digest"]


@pytest.mark.parametrize("name", RECORD["estimators"])
def test_a_tuned_estimators_pickle_opens_as_it_was(name):
    estimator, expected = opened(name), RECORD["estimators"][name]
    assert estimator.digest() == expected["digest"]
    in_use = {"alpha": estimator.alpha_, "balance": getattr(estimator, "balance_", None)}
    assert_within(estimator.get_params() | in_use, expected["params"])
    assert (estimator.tune, estimator.alpha) == (True, 0.1)
    for method, right in expected["answers"].items():
        assert_within(getattr(estimator, method)(np.array(expected["queries"])).tolist(), right)


def test_a_journal_is_replayed(tmp_path):
    pytest.importorskip("fastapi")
    from gram_mlx._server.served import ServedModel

    for name in ("served.gram", "served.gram.journal"):
        shutil.copy(FOLDER / name, tmp_path)
    with pytest.raises(ModelFileError, match="serve"):
        Learner.load(tmp_path / "served.gram")
    with closing(ServedModel(tmp_path / "served.gram")):
        pass
    assert Learner.load(tmp_path / "served.gram").digest() == RECORD["digest_after_journal"]
