import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_score
from support import each_backend, small, weights_of

from gram_mlx import GramClassifier, GramRegressor, GramTagger

NAMES = np.array(["bug", "login", "urgent"])
random = np.random.default_rng(0)
Y = (random.random((300, 3)) < 0.4).astype(int)
X = random.standard_normal((300, 32)) + 6 * np.pad(Y, ((0, 0), (0, 29)))
LISTS = [NAMES[row == 1].tolist() for row in Y]


@each_backend
def test_it_is_the_joint_ridge_on_0_1_targets(backend):
    tagger = GramTagger(100, backend=backend).fit(X[:200], LISTS[:200])
    expected = oracle.least_squares(tagger.feature_map_.transform(X[:200]), Y[:200], 0.1)
    assert np.abs(weights_of(tagger) - expected).max() < 1e-8
    assert tagger.digest() == oracle.digest_of_tags(X[:200], LISTS[:200], *oracle.map_of(tagger))
    predicted = tagger.predict(X[200:])
    assert tagger.predict_tags(X[200:]) == [NAMES[row == 1].tolist() for row in predicted]
    f1 = f1_score(Y[200:], predicted, average="micro")
    assert f1 > 0.85
    assert tagger.score(X[200:], LISTS[200:]) == tagger.score(X[200:], Y[200:]) == pytest.approx(f1)


def test_every_spelling_of_the_tags_gives_one_model():
    by_number = [Y, Y.tolist(), Y == 1, Y * 1.0, sparse.csr_array(Y), sparse.coo_matrix(Y)]
    by_number += [pd.DataFrame(Y), [set(row.nonzero()[0]) for row in Y], list(Y)]
    by_name = [LISTS, pd.Series(LISTS), pd.DataFrame(Y, columns=NAMES).iloc[:, ::-1]]
    by_name += [[(*tags, *reversed(tags)) for tags in LISTS], list(map(np.array, LISTS))]
    for spellings in (by_number, by_name):
        assert len({GramTagger(20).fit(X, y).digest() for y in spellings}) == 1


def test_a_bare_string_is_one_tag_whatever_it_contains():
    tagger = GramTagger(20).fit(X[:2], ["salt, pepper", ["salt"]])
    assert tagger.classes_.tolist() == ["salt", "salt, pepper"]


def test_a_column_of_zeros_keeps_its_place(tmp_path):
    wide = np.c_[Y[:, :1], np.zeros(len(Y), int), Y[:, 1:]]
    GramTagger(100).fit(X, wide).save(tmp_path / "model")
    tagger = GramTagger.load(tmp_path / "model")
    assert tagger.class_count_.tolist() == wide.sum(axis=0).tolist()
    assert tagger.predict(X).shape == wide.shape
    assert not tagger.predict(X)[:, 1].any()
    assert tagger.digest() == GramTagger(100).fit(X, [set(r.nonzero()[0]) for r in wide]).digest()
    assert cross_val_score(GramTagger(100), X, wide, scoring="f1_micro", cv=2).min() > 0.8


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [20, 200])
def test_no_tags_at_first_and_new_ones_later(size, tmp_path):
    GramTagger(size).fit(X[:50], [[]] * 50).save(tmp_path / "model")
    tagger = GramTagger.load(tmp_path / "model")
    assert tagger.predict(X[:2]).shape == (2, 0)
    assert tagger.predict_tags(X[:2]) == [[], []]
    tagger.partial_fit(X[50:], LISTS[50:])
    assert tagger.digest() == GramTagger(size).fit(X, [[]] * 50 + LISTS[50:]).digest()


def test_a_renamed_or_dropped_tag_can_still_be_forgotten():
    tagger = GramTagger(50).fit(X, LISTS).relabel({"bug": "fault", "urgent": None})
    lists = [[{"bug": "fault"}.get(tag, tag) for tag in row if tag != "urgent"] for row in LISTS]
    tagger.forget(X[:40], lists[:40])
    assert tagger.digest() == GramTagger(50).fit(X[40:], lists[40:]).digest()


@pytest.mark.parametrize("held_out", [True, False])
def test_a_tuned_threshold_is_saved(held_out, tmp_path):
    tagger = GramTagger(100, alpha=100, keep_examples=True).fit(X[:200], LISTS[:200])
    before = tagger.score(X[200:], LISTS[200:])
    tagger.tune_threshold(*((X[200:], LISTS[200:]) if held_out else ())).save(tmp_path / "model")
    assert GramTagger.load(tmp_path / "model").score(X[200:], LISTS[200:]) > before


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (None, "target y is None"),
        ("ab", "Pass a list of tags"),
        ([["bug"]], "2 rows but there are 1"),
        ([["bug"], None], r"Row 1 .* \[\] for none"),
        ([["bug"], [float("nan")]], "A tag of row 1"),
        ([["bug"], [7]], "would mix"),
        ([{7}, {8}], "would mix"),
        ([{"bug": False}, {}], "Row 0 of the tags"),
        ([[0, 1], [0, 1]], "may be the tags 0 and 1"),
        (np.array([[0.5, 1, 0], [0, 1, 0]]), "only 0 and 1, not 0.5"),
        (sparse.csr_array([[2, 1, 0], [0, 1, 0]]), "only 0 and 1, not 2"),
        (np.eye(2), "2 columns, and the model has 3 tags"),
    ],
)
def test_bad_tags_change_nothing(y, cause):
    tagger = GramTagger(20).fit(X, LISTS)
    digest = tagger.digest()
    with pytest.raises(ValueError, match=cause):
        tagger.partial_fit(X[:2], y)
    assert (tagger.digest(), tagger.classes_.tolist()) == (digest, NAMES.tolist())


def test_a_model_of_another_kind_is_named(tmp_path):
    tagger = GramTagger(64).fit(X, LISTS)
    tagger.save(tmp_path / "model")
    for kind in (GramClassifier, GramRegressor):
        with pytest.raises(ValueError, match=r"model of tags.*GramTagger\.load"):
            kind.load(tmp_path / "model")
    with pytest.raises(ValueError, match="has learned tags, not classes"):
        small().merge(tagger)
