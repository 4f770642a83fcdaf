"""A forgotten example's vectors leave the embedding cache, and no others do."""

import pickle
import zlib

import numpy as np
import pytest

from gram_mlx import Files, Learner

TEXTS = [f"this is letter number {at}" for at in range(6)]
LABELS = ["a", "b"] * 3


class Noise:
    """A text encoder that remembers what it was asked for."""

    def __init__(self, tag="noise"):
        self.tag, self.seen = tag, []

    def encode(self, texts):
        self.seen += texts
        seeds = [zlib.crc32((self.tag + text).encode()) for text in texts]
        return np.array([np.random.default_rng(seed).normal(size=32) for seed in seeds], "f4")


def taught(**settings):
    learner = Learner(Noise(), n_components=32, tune=False, **settings)
    learner.learn(TEXTS, LABELS, ids=range(6))
    return learner


def not_cached(texts=TEXTS, tag="noise"):
    Learner(encoder := Noise(tag)).vectors(texts)
    return sorted(encoder.seen)


def test_the_vector_goes_although_only_a_pickle_is_saved():
    learner = taught()
    learner.forget(ids=[2])
    pickle.loads(pickle.dumps(learner)).save("m.gram")
    assert not_cached() == [TEXTS[2]]


def test_the_vectors_of_an_earlier_encoder_go_too():
    learner = taught(keep_inputs=True)
    learner.rebuild(encoder=Noise("other"))
    learner.forget(ids=[2])
    assert not_cached() == not_cached(tag="other") == [TEXTS[2]]


@pytest.mark.parametrize("settings", [{}, {"cache": False}, {"keep_examples": False}])
def test_it_goes_whichever_other_model_has_learned_it(settings):
    taught(keep_examples=False).save("other.gram")
    learner = taught(**settings)
    learner.forget(TEXTS[:1])
    learner.save("m.gram")
    assert not_cached() == TEXTS[:1]
    assert Learner.load("other.gram", Noise()).forget(TEXTS[:1]).removed == 1


def test_a_row_of_many_texts_takes_only_its_own():
    rows = [{f"text {at}": f"{text}, part {at}" for at in range(17)} for text in TEXTS]
    learner = Learner(Noise(), n_components=32, tune=False)
    learner.learn(Files(rows, roles=dict.fromkeys(rows[0], "text")), LABELS, ids=range(6))
    learner.forget(ids=[2])
    assert not_cached([text for row in rows for text in row.values()]) == sorted(rows[2].values())


def test_it_stays_for_a_dry_run_and_while_the_model_holds_a_copy():
    learner = taught()
    learner.forget(ids=[0], dry_run=True)
    learner.sync([*TEXTS, TEXTS[1]], [*LABELS, "b"], ids=range(7))
    learner.forget(ids=[1])
    assert not_cached() == []
    learner.sync(TEXTS[2:], LABELS[2:], ids=range(2, 6))
    assert not_cached() == TEXTS[:2]
