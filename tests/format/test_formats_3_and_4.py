"""Models, pickles and journals of formats 3 and 4 open as they were, and go on learning.

The files in fixtures/v3 and v4 are never made again. Each `expected.json` holds what the release
that wrote them said of each, and the examples that it was then asked about and taught.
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

FIXTURES = Path(__file__).parents[1] / "fixtures"
RECORDS = {v: json.loads((FIXTURES / v / "expected.json").read_bytes()) for v in ("v3", "v4")}


def each_of(kind):
    cases = {f"{v}/{name}": x for v in RECORDS for name, x in RECORDS[v][kind].items()}
    return pytest.mark.parametrize(("name", "expected"), cases.items(), ids=cases)


class Letters:
    tag = "letters-v1"

    def encode(self, items):
        return [[text.count(chr(97 + at)) + 0.5 for at in range(32)] for text in items]


def opened(name):
    if name.endswith(".pickle"):
        return pickle.loads((FIXTURES / name).read_bytes())
    return Learner.load(FIXTURES / name, Letters() if "texts" in name else None)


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


@each_of("learners")
def test_a_learner_opens_as_it_was_and_goes_on(name, expected, tmp_path):
    learner, queries = opened(name), expected["queries"]
    if name == "v3/numbers.gram":  # It keeps its examples, so it gains error bars and `unsure`.
        for each in expected["described"]["predictions"]:
            each["unsure"] = False
    assert_within(json.loads(json.dumps(described(learner, queries))), expected["described"])
    if not learner.info().readout_only:
        learner.learn(queries, expected["labels"])
        assert learner.digest() == expected["digest_after"]
        learner.forget(queries)
        learner.save(tmp_path / "again")
        assert Learner.load(tmp_path / "again").digest() == expected["described"]["digest"]


@each_of("estimators")
def test_a_tuned_estimators_pickle_opens_as_it_was(name, expected):
    estimator = opened(name)
    assert estimator.digest() == expected["digest"]
    in_use = {"alpha": estimator.alpha_, "balance": getattr(estimator, "balance_", None)}
    assert_within(estimator.get_params() | in_use, expected["params"])
    assert (estimator.tune, estimator.alpha) == (True, 0.1)
    for method, right in expected["answers"].items():
        assert_within(getattr(estimator, method)(np.array(expected["queries"])).tolist(), right)


@pytest.mark.parametrize(("version", "given"), [("v3", {}), ("v4", {"encoder": Letters()})])
def test_a_journal_is_replayed(version, given, tmp_path):
    pytest.importorskip("fastapi")
    from gram_mlx._server.served import ServedModel

    for name in ("served.gram", "served.gram.journal"):
        shutil.copy(FIXTURES / version / name, tmp_path)
    with pytest.raises(ModelFileError, match="serve"):
        Learner.load(tmp_path / "served.gram")
    with closing(ServedModel(tmp_path / "served.gram", **given)):
        pass
    digest = Learner.load(tmp_path / "served.gram").digest()
    assert digest == RECORDS[version]["digest_after_journal"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["v4/pair.gram", "v4/pair.pickle"])
def test_a_model_of_the_default_pair_gets_the_vectors_that_it_got(name):
    learner, expected = opened(name), RECORDS["v4"]["pair"]
    assert learner.digest() == expected["digest"]
    vectors = learner.vectors(expected["queries"])
    np.testing.assert_allclose(vectors[:, ::32], expected["every_32nd"], atol=1e-4)
    assert learner.predict(expected["queries"]) == expected["labels"]
