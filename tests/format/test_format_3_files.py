"""Models that format 3 made from tables, texts, pictures and sounds open as they were, and go on.

The files in fixtures/v3-files are never made again. Each model learned the inputs named "train".
`expected.json` holds what release 0.3.0 then said of the inputs named "more", and its digest once
it had learned those too. The inputs are synthetic.
"""

import json
import pickle
import shutil
from pathlib import Path

import pytest
from support import ROOT

from gram_mlx import Files, Learner

FOLDER = ROOT / "tests" / "fixtures" / "v3-files"
RECORD = json.loads((FOLDER / "expected.json").read_bytes())
#: A network's last bits depend on the machine, so these cannot match a recorded digest.
ENCODED = {"texts.gram", "mixed.gram", "pictures.gram", "sounds.gram"}


@pytest.mark.parametrize("name", RECORD)
def test_a_model_opens_as_it_was_and_goes_on(name, tmp_path, monkeypatch):
    if name == "sounds.gram":
        pytest.importorskip("soundfile")
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "copy"))
    monkeypatch.setenv("GRAM_MLX_CACHE", str(tmp_path / "cache"))
    expected = RECORD[name]
    is_pickle = name.endswith(".pickle")
    learner = pickle.loads(Path(name).read_bytes()) if is_pickle else Learner.load(name)
    # A gap now takes the model's mean without being asked to.
    reading = {key: value for key, value in expected["reading"].items() if key != "fill_gaps"}
    train, more = (Files(expected["inputs"].format(part), **reading) for part in ("train", "more"))

    assert learner.digest() == expected["digest"]
    labels, probabilities = zip(*expected["predictions"], strict=True)
    found = list(learner.predictions(more))
    tolerance = 0.01 if name in ENCODED else 1e-7
    assert [each.label for each in found] == pytest.approx(labels, abs=tolerance)
    assert [each.probability for each in found] == pytest.approx(probabilities, abs=tolerance)
    if "ids" in expected:
        assert [each.id for each in learner.examples()][:3] == expected["ids"]
        assert learner.learn(train).added == 0
    if "digest_after" in expected:
        assert learner.learn(more).added == len(labels)
        assert name in ENCODED or learner.digest() == expected["digest_after"]
        learner.save("again.gram")
        learner = Learner.load("again.gram")
        learner.forget(more)
        assert learner.digest() == expected["digest"]


def test_a_stored_matrix_of_numbers_is_rebuilt_and_synced_as_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "copy"))
    learner = Learner.load("matrix-inputs.gram")
    learner.rebuild()
    change = learner.sync("matrix-train.csv")
    assert (change.added, change.removed, change.rescaled) == (0, 0, False)
    assert learner.digest() == RECORD["matrix-inputs.gram"]["digest"]
    assert len(learner.predict("gaps-train.csv")) == learner.info().examples


def test_a_new_model_is_compared_with_a_stored_matrix_of_numbers():
    learner = Learner(n_components=64)
    learner.learn(FOLDER / "matrix-train.csv")
    found = learner.evaluate(FOLDER / "matrix-more.csv", against=FOLDER / "matrix.gram")
    answers = [label for label, _ in RECORD["matrix.gram"]["predictions"]]
    assert list(found.before.predictions) == answers
