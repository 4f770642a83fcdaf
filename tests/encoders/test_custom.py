"""A user's own encoder, through `Learner`."""

import copy
from pathlib import Path

import numpy as np
import pytest

from gram_mlx import EncoderError, GramClassifier, Learner
from gram_mlx._cli import main

TEXTS = ["aacaa", "acaaa", "aaaat", "ggtgg", "gtggg", "ggggc"]
LABELS = ["a", "a", "a", "g", "g", "g"]
SMALL = {"n_components": 64, "tune": False}


class Counting:
    """Encodes each item by a function, and remembers what it was given."""

    def __init__(self, vector_of=None, tag="letters-v1"):
        self.tag, self.seen = tag, []
        self._vector_of = vector_of or letters

    def encode(self, items):
        self.seen += items
        return [self._vector_of(item) for item in items]


def letters(text):
    return [text.count(letter) for letter in "acgt"]


def taught(encoder=None, **more):
    learner = Learner(encoder or Counting(), **SMALL | more)
    learner.learn(TEXTS, LABELS, ids=range(6))
    return learner


def test_it_learns_the_encoders_vectors_under_its_tag():
    vectors = np.array([letters(text) for text in TEXTS])
    learner = taught()
    assert learner.info().settings["encoder"] == "letters-v1"
    assert (
        learner.digest() == GramClassifier(64, encoder="letters-v1").fit(vectors, LABELS).digest()
    )
    assert learner.predict(["aaaa", "gggg"]) == ["a", "g"]
    assert learner.predict(learner.vectors(["aaaa", "gggg"])) == ["a", "g"]
    assert copy.deepcopy(learner).predict(["aaaa"]) == ["a"]


def test_the_cache_goes_by_the_tag_and_forgets():
    taught().save("model")
    again, other, uncached = Counting(), Counting(tag="letters-v2"), Counting()
    taught(again), taught(other), taught(uncached, cache=False)
    assert (again.seen, other.seen, uncached.seen) == ([], TEXTS, TEXTS)
    assert main(["forget", "model", "--id", "0"]) == 0
    taught(again)
    assert again.seen == TEXTS[:1]


def test_sync_encodes_only_what_is_new():
    learner = taught(encoder := Counting(), cache=False)
    change = learner.sync([*TEXTS[1:], "tttt"], [*LABELS[1:], "t"], ids=range(1, 7))
    assert (change.added, change.removed, encoder.seen[6:]) == (1, 1, ["tttt"])
    learner.forget(["tttt"])
    learner.learn(TEXTS[:1], LABELS[:1])
    assert learner.digest() == taught().digest()


def test_the_audit_finds_a_wrong_label():
    learner = taught()
    learner.learn(["aaaaa"], ["g"], ids=["wrong"])
    audit = learner.audit()
    assert audit.ids[np.argmax(audit.suspicion)] == "wrong"


def test_explain_and_find_take_a_lone_text():
    learner = taught()
    assert learner.explain("ggggg").label == "g"
    assert learner.find(["aaaac", "ggggt"], like="ggggg")[0].example == "ggggt"


def test_rebuild():
    learner = taught(keep_inputs=True)
    learner.rebuild(n_components=32)
    assert learner.digest() == taught(n_components=32).digest()
    wider = Counting(lambda text: [*letters(text), 1], "letters-v2")
    learner.rebuild(encoder=wider)
    assert learner.digest() == taught(wider, n_components=32).digest()
    assert learner.predict(["aaaa"]) == ["a"]


def test_a_saved_model_asks_for_the_object_again():
    taught().save("model")
    with pytest.raises(EncoderError, match=r"letters-v1.*Learner.load\(path, encoder="):
        Learner.load("model").predict(["aaaa"])
    with pytest.raises(ValueError, match="letters-v2, but the model's encoder is letters-v1"):
        Learner.load("model", Counting(tag="letters-v2")).predict(["aaaa"])
    assert Learner.load("model", Counting()).predict(["aaaa"]) == ["a"]


@pytest.mark.parametrize(
    ("make", "vector_of"),
    [
        (lambda at: {"x": at}, lambda item: [item["x"], 1]),
        (lambda at: (at, "unit"), lambda item: [item[0], 1]),
        (lambda at: bytes([at]), lambda item: [item[0], 1]),
        (lambda at: np.full((2, 2, 2), float(at)), lambda item: [item.mean(), 1]),
        (lambda at: (np.full(9, float(at)), 100), lambda item: [item[0][0], 1]),
    ],
    ids=["dict", "tuple", "bytes", "volume", "signal"],
)
def test_any_item_is_known_by_its_content(make, vector_of):
    encoder = Counting(vector_of)
    learner = Learner(encoder, **SMALL)
    learner.learn([make(0), make(9)], ["low", "high"])
    assert learner.learn([make(9), make(8)], ["high", "high"]).added == 1
    assert len(encoder.seen) == 3
    assert learner.predict([make(7), make(0)]) == ["high", "low"]
    assert learner.forget([make(8)]).removed == 1


def test_its_vectors_stand_for_the_items_even_before_there_is_a_model():
    direct, by_vectors = (Learner(Counting(), **SMALL) for _ in range(2))
    direct.learn(TEXTS, LABELS)
    by_vectors.learn(by_vectors.vectors(TEXTS), LABELS)
    assert by_vectors.digest() == direct.digest()


@pytest.mark.parametrize("columns", [2, 5])
def test_the_rows_of_an_array_go_through_it(columns):
    X = np.random.default_rng(0).normal(size=(6, columns))
    learner = Learner(Counting(lambda row: np.abs(row[:2])), **SMALL)
    learner.learn(X, LABELS)
    np.testing.assert_allclose(learner.vectors(X), np.abs(X[:, :2]), rtol=1e-6)


def test_files_come_as_paths_and_damaged_ones_are_skipped(pictures):
    from PIL import Image

    for at, picture in enumerate(pictures):
        Path(f"photos/{at}").mkdir(parents=True)
        picture.save(f"photos/{at}/a.png")
    Path("photos/0/cut.png").write_bytes(b"\x89PNG")
    encoder = Counting(lambda path: np.ravel(Image.open(path).resize((2, 2))))
    change = Learner(encoder, **SMALL).learn("photos")
    assert (change.added, change.skipped) == (3, 1)
    with pytest.raises(ZeroDivisionError):
        Learner(Counting(lambda _: 1 / 0, "faulty"), **SMALL).learn("photos")


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (np.ones(2), r"the shape \(2,\). For 2 items .* \(2, width\)"),
        (np.ones((4, 2)), r"the shape \(4, 2\)"),
        (np.ones((2, 1, 4)), r"the shape \(2, 1, 4\)"),
        (np.ones((2, 0)), r"the shape \(2, 0\)"),
        ([[1, 2], [3]], r"gave \[\[1, 2\], \[3\]\]"),
        (None, "gave None"),
        ([[1] * 4, [np.nan] * 4], "NaN or infinity for example second"),
        (np.full((2, 4), 1e300), "NaN or infinity for example first"),
        (np.ones((2, 3)), "3 numbers and of 4.*new tag"),
    ],
)
def test_unusable_output_changes_nothing(result, message):
    learner, texts = taught(encoder := Counting()), ["tt", "cc"]
    encoder.encode = lambda _: result
    with pytest.raises(EncoderError, match=f"letters-v1.*{message}"):
        learner.learn(texts, ["t", "c"], ids=["first", "second"])
    assert learner.digest() == taught().digest()
    del encoder.encode
    np.testing.assert_array_equal(learner.vectors(texts), [letters(text) for text in texts])


def test_sparse_output():
    from sklearn.feature_extraction.text import HashingVectorizer

    encoder = Counting()
    encoder.encode = HashingVectorizer(analyzer="char", n_features=32).transform
    assert taught(encoder).predict(["aaaa", "gggg"]) == ["a", "g"]


@pytest.mark.parametrize("encoder", [letters, Counting, Counting(tag=None), 5])
def test_what_is_no_encoder(encoder):
    with pytest.raises(EncoderError, match=r"`tag`|Pass an instance"):
        Learner(encoder)
