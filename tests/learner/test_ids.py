"""An id names one example, and what is learned under a held id is never counted twice."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import blobs

from gram_mlx import GramClassifier, Learner

FIXTURES = Path(__file__).parents[1] / "fixtures"
pytestmark = pytest.mark.filterwarnings("ignore::gram_mlx.InputWarning")


class Bytes:
    """Encodes a text, or the content of a file."""

    tag = "bytes"

    def encode(self, items):
        contents = [x.read_bytes() if isinstance(x, Path) else x.encode() for x in items]
        return np.array([np.random.default_rng(list(x)).normal(size=32) for x in contents])


def taught(*given, **settings):
    learner = Learner(**{"n_components": 64, "tune": False} | settings)
    learner.learn(*given)
    return learner


def labels_by_id(learner):
    labels = {each.id: each.label for each in learner.examples()}
    assert len(labels) == learner.info().examples
    assert None not in labels
    return labels


@pytest.mark.parametrize("ids", [None, range(100)])
def test_the_audits_first_suspect_is_the_row_that_gets_corrected(ids):
    X, y = blobs(2, 100, 8)
    wrong = y.copy()
    wrong[14] = 1
    learner = taught(X[::2], wrong[::2], n_components=300, alpha=1)
    learner.learn(X[1::2], y[1::2], ids)
    audit = learner.audit()
    assert learner.correct([audit.ids[audit.mistakes[0]]], [0]).moved == 1
    assert learner.digest() == taught(X, y, n_components=300).digest()


def test_made_ids_follow_the_content_and_tell_copies_apart(data):
    X, y, _ = data
    rows = [0, 0, 0, 15, 25]
    learner = Learner(n_components=64)
    ids = learner.learn(X[rows], y[rows]).ids
    assert ids == list(labels_by_id(learner))
    assert set(ids) == set(labels_by_id(taught(X[rows[::-1]], y[rows[::-1]])))
    assert learner.forget(ids=[ids[1]]).removed == 1
    assert list(labels_by_id(learner)) == [ids[0], *ids[2:]]
    assert [each.id for each in learner.examples(ids=["nobody", ids[3]])] == [ids[3]]


def test_the_estimator_gives_its_examples_ids_too(data):
    X, y, ids = data
    learner = taught(X, y, ids)
    learner.estimator.partial_fit(X[:2], y[:2])
    learner.estimator.merge(taught(-X[:2], y[:2], ids[:2]).estimator)
    assert len(labels_by_id(learner)) == 34


@pytest.mark.parametrize(
    ("named", "settings"), [(True, {}), (False, {}), (False, {"keep_examples": False})]
)
def test_a_held_example_is_passed_over_or_moves(data, named, settings):
    X, y, ids = data
    learner = taught(X[:20], y[:20], ids[:20] if named else None, **settings)
    y[:10] = "c"
    change = learner.learn(X, y, ids if named else None)
    assert (change.added, change.moved, change.already_known) == (10, 10, 10)
    assert (change.new_classes, change.removed_classes) == (["c"], ["a"])
    assert learner.digest() == taught(X, y).digest()


def test_other_content_under_a_held_id_changes_nothing(data):
    X, y, ids = data
    learner = taught(X[:20], y[:20], ids[:20])
    before = learner.digest(), labels_by_id(learner)
    with pytest.raises(ValueError, match=r"r3\b.*`sync`"):
        learner.learn(X[20:22], y[20:22], ["new", "r3"])
    for call in (learner.learn, learner.sync):
        with pytest.raises(ValueError, match="twice"):
            call(X[20:22], y[20:22], ["twice", "twice"])
    assert (learner.digest(), labels_by_id(learner)) == before
    assert learner.learn(X[[20, 20]], y[[20, 20]], ["once", "once"]).added == 1


def test_equal_rows_under_different_ids_are_different_examples(data):
    X, y, _ = data
    learner = taught(X[[0, 10]], y[[0, 10]], ["monday", "other"])
    assert learner.learn(X[[0, 0]], ["a", "b"], ["tuesday", "friday"]).added == 2
    assert learner.digest() == taught(X[[0, 0, 0, 10]], list("aabb")).digest()


def test_an_example_with_a_made_id_takes_the_users(data):
    X, y, ids = data
    learner = taught(X, y)
    assert learner.learn(X, y, ids).already_known == 30
    assert learner.learn(X, y).ids == ids == list(labels_by_id(learner))


@pytest.mark.parametrize("settings", [{}, {"keep_examples": False}])
def test_one_of_several_copies_moves_only_if_all_are_given(data, settings):
    X = data[0][[0, 0, 0]]
    learner = taught(X[:2], ["a", "a"], **settings)
    assert learner.learn(X[:2], ["b", "a"]).moved == 1
    assert learner.learn(X[:1], ["c"]).added == 1
    assert learner.digest() == taught(X, list("abc")).digest()


def export(first, rows=6, **more):
    numbers = range(first, first + rows)
    texts = [f"this is the ticket {number}" for number in numbers]
    table = {"id": [f"T{number}" for number in numbers], "text": texts, "label": ["a", "b"] * 3}
    pd.DataFrame(table | more).to_csv("export.csv", index=False)
    return "export.csv"


@pytest.mark.parametrize("more", [{}, {"id": range(6)}])
def test_next_weeks_export_under_the_same_name(more):
    learner = taught(export(100, **more), encoder=Bytes())
    assert learner.learn(export(104, **more)).added == 4
    there = [each.id for each in learner.examples() if each.source == "export.csv:5"]
    assert len(set(there)) == 2
    assert more or there == ["T103", "T107"]
    with pytest.raises(ValueError, match=there[0]):
        learner.correct(["export.csv:5"], ["c"])
    for ignore_missing in (False, True):
        with pytest.raises(ValueError, match=there[0]):
            learner.forget("export.csv:5", ignore_missing=ignore_missing)
    assert learner.correct(there[:1], ["c"]).edits == [(there[0], "b", "c")]


def test_forgetting_a_file_leaves_equal_rows_of_other_ids():
    learner = taught(export(0, id=list("uvwxyz")), encoder=Bytes())
    learner.learn(export(0))
    assert learner.forget("export.csv").removed == 6
    assert list(labels_by_id(learner)) == list("uvwxyz")


def test_a_deleted_file_is_forgotten_however_its_path_is_spelt():
    learner = taught(export(0), encoder=Bytes())
    Path("export.csv").unlink()
    for path in ("export.csv", "./export.csv", Path("export.csv").absolute()):
        assert learner.forget(path, dry_run=True).removed == 6


def test_an_id_in_the_place_of_a_text_is_pointed_out():
    learner = taught(export(0), encoder=Bytes())
    with pytest.raises(ValueError, match=r"'T3'.*`ids`"):
        learner.forget(["T3"], ignore_missing=True)


def test_suggestions_bring_their_own_ids_but_not_their_places(data):
    X, learner = data[0], Learner(n_components=64)
    for pool in (X[::10], X[1::10]):
        learner.learn(learner.suggest(pool, 3), ["a", "b", "c"])
    learner.learn(learner.suggest(X[2::10], 3, ids=range(3)), ["a", "b", "c"])
    assert sorted(labels_by_id(learner))[:3] == ["0", "1", "2"]
    assert len(labels_by_id(learner)) == 9


def test_an_audit_of_an_input_gives_the_models_ids():
    learner = taught(export(0, id=range(6)), encoder=Bytes())
    assert learner.audit("export.csv").ids == list(labels_by_id(learner))


def test_a_file_moves_if_its_old_path_is_gone_and_a_copy_is_another_example():
    for name in ("a/1.png", "a/2.png", "b/3.png"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(name)

    def learn(paths):
        return learner.learn(paths, [path.parent.name for path in paths])

    learner = Learner(Bytes(), n_components=64)
    learn(sorted(Path().glob("*/*.png")))
    assert learn(sorted(Path.cwd().glob("*/*.png"))).already_known == 3
    Path("a/1.png").rename("b/1.png")
    shutil.copy("a/2.png", "b/copy.png")
    change = learn(sorted(Path().glob("*/*.png")))
    assert (change.moved, change.added) == (1, 1)
    assert labels_by_id(learner) == {str(x): x.parent.name for x in Path().glob("*/*.png")}
    assert all(each.source == each.id for each in learner.examples())


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("keeps", [(True, True), (True, False), (False, True)])
def test_a_merge_of_two_copies_counts_their_common_examples_once(data, named, keeps):
    X, y, ids = data
    ids = np.array(ids if named else [None] * 30)
    ours = taught(X[5:25], y[5:25], ids[5:25])
    theirs = copy.deepcopy(ours)
    ours.learn(X[:5], y[:5], ids[:5])
    theirs.learn(X[25:], y[25:], ids[25:])
    for learner, keep in zip((ours, theirs), keeps, strict=True):
        if not keep:
            learner.drop_examples()
    before = theirs.digest()
    change = ours.merge(theirs)
    assert (change.added, change.already_known) == (5, 20)
    assert (ours.digest(), theirs.digest()) == (taught(X, y).digest(), before)


def test_a_merge_moves_and_refuses_as_learning_does(data):
    X, y, ids = data
    ours, theirs = taught(X, y, ids), taught(X, y, ids)
    theirs.correct(["r0"], ["d"])
    assert ours.merge(theirs).edits == [("r0", "a", "d")]
    with pytest.raises(ValueError, match="r1"):
        ours.merge(taught(-X[:3], y[:3], ["new", "newer", "r1"]))
    assert ours.digest() == theirs.digest()


def test_stored_ids_stay_and_examples_with_none_or_a_shared_one_get_their_own():
    learner = Learner.load(FIXTURES / "v3-ids/ids.gram")
    found = [(each.id, each.source) for each in learner.examples()]
    assert found[:3] == [("mine", None), ("a.csv:2", "a.csv:2"), ("b/c.png", "b/c.png")]
    assert [source for _, source in found[3:]] == ["shared", "shared", None, None]
    assert len(labels_by_id(learner)) == 7
    with pytest.raises(ValueError, match=found[4][0]):
        learner.forget(ids=["shared"])
    X, y = np.eye(32)[[0, 1, 2, 3, 4, 5, 5]], list("aabbabb")
    assert learner.digest() == GramClassifier(16).fit(X, y).digest()
    assert learner.learn(X, y).already_known == 7
    assert learner.learn(X[1:2], y[1:2], ["ticket 2"]).already_known == 1


def test_a_mistyped_correction_is_pointed_out():
    learner = Learner(n_components=20)
    learner.learn(np.eye(32)[:4], ["change_pin", "refund"] * 2, ids=range(4))
    with pytest.warns(UserWarning, match="'change_pin' and 'change_pn' are separate classes"):
        learner.correct([1], ["change_pn"])
