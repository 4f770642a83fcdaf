"""Classes and tags from their names: each description is one more row of the joint fit."""

import csv
import io
import pickle
import tempfile
import zlib

import numpy as np
import oracle
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from support import ROOT, weights_of

from gram_mlx import Learner
from gram_mlx._cli import main

pytestmark = pytest.mark.filterwarnings("error")

TOPICS = {"card": "card lost stolen", "pin": "pin code blocked", "refund": "refund money back"}
#: Few features give the primal solve, and many the dual.
each_solve = pytest.mark.parametrize("size", [24, 400], ids=["primal", "dual"])
each_task = pytest.mark.parametrize("task", ["classes", "tags"])


class Words:
    """The sum of a fixed random vector for each word."""

    def __init__(self, width=64):
        self.tag, self._width = f"words-{width}", width

    def encode(self, texts):
        seeds = [[zlib.crc32(word.encode()) for word in text.split()] for text in texts]
        vector = lambda seed: np.random.default_rng(seed).standard_normal(self._width)  # noqa: E731
        return np.array([sum(map(vector, own)) for own in seeds])


def examples(each, task="classes", topics=TOPICS):
    random, texts, labels = np.random.default_rng(0), [], []
    for name in topics:
        for number in range(each):
            word = random.choice(TOPICS[name if number % 5 else "card"].split())
            texts.append(f"{word} {name}{number} other{random.integers(99)}")
            labels.append(name if task == "classes" else [name])
    return texts, labels


def new(size=400, task="classes", **settings):
    return Learner(Words(), task=task, n_components=size, cache=False, **settings)


def assert_is_the_joint_fit(learner, texts, labels, descriptions):
    pairs = [(name, text) for name, own in descriptions.items() for text in np.ravel(own)]
    estimator, classes = learner.estimator, np.array(learner.classes)
    features = estimator.feature_map_.transform(Words().encode([*texts, *(t for _, t in pairs)]))
    targets = [np.isin(classes, label) * 1.0 for label in labels]
    targets += [(classes == name) * 2.0 for name, _ in pairs]
    joint = oracle.least_squares(features, np.array(targets), estimator.alpha_)
    assert np.abs(weights_of(estimator) - joint).max() < 1e-8


def test_names_alone_predict_suggest_save_and_export(tmp_path):
    encoder = Words(1024)  # So wide that unrelated words are nearly orthogonal.
    learner = Learner(encoder, n_components=8000, cache=False)
    change = learner.describe(["lost_card", "pin", "refund"])
    assert (change.new_classes, change.added) == (["lost_card", "pin", "refund"], 0)
    asked = ["my card", "new pin", "refund now", "weather today"]
    answers = list(learner.predictions(asked))
    assert [each.label for each in answers[:3]] == learner.classes
    assert not any(each.unsure for each in answers[:3])
    assert any(each.unsure for each in learner.predictions([f"other{at}" for at in range(50)]))
    assert all(0.6 < each.probability < 1 for each in answers[:3])
    assert answers[3].probability < 0.6
    assert {each.example: each.guess for each in learner.suggest(asked)}["new pin"] == "pin"
    assert learner.evaluate(asked[:3], learner.classes).accuracy == 1
    with pytest.raises(ValueError, match="nothing to count yet"):
        learner.audit()

    learner.save(tmp_path / "full")
    learner.export(tmp_path / "small")
    copies = [Learner.load(tmp_path / name, encoder) for name in ("full", "small")]
    for each in [learner, pickle.loads(pickle.dumps(learner)), *copies]:
        info = each.info()
        assert (info.examples, set(info.counts.values())) == (0, {0})
        assert info.descriptions == {
            "lost_card": ["lost card"],
            "pin": ["pin"],
            "refund": ["refund"],
        }
        assert each.digest() == learner.digest()
        np.testing.assert_allclose(each.predict_proba(asked), learner.predict_proba(asked))


def test_an_onnx_export_of_names_alone(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    learner, asked = new(), ["my card", "weather today"]
    learner.describe(TOPICS)
    learner.export(tmp_path / "m.onnx")
    session = runtime.InferenceSession(tmp_path / "m.onnx")
    _, shares, unsure = session.run(None, {"X": Words().encode(asked).astype(np.float32)})
    np.testing.assert_allclose(shares, learner.predict_proba(asked), atol=1e-3)
    assert unsure.tolist() == [each.unsure for each in learner.predictions(asked)]


def test_tags_from_names_alone():
    learner = new(2000, "tags")
    learner.describe(list(TOPICS))
    assert learner.predict(["card", "pin refund", "weather"]) == [("card",), ("pin", "refund"), ()]


@each_task
@each_solve
@pytest.mark.parametrize("keeps", [True, False])
def test_the_weights_are_those_of_the_joint_fit_after_each_change(task, size, keeps):
    learner, (texts, labels) = (
        new(size, task, keep_examples=keeps),
        examples(30, task, ["card", "pin"]),
    )
    descriptions = TOPICS | {"pin": ["pin code", "blocked", texts[31]]}
    learner.describe(descriptions)
    assert_is_the_joint_fit(learner, [], [], descriptions)
    for start, stop in ((0, 59), (59, 60)):  # The second is a small update.
        learner.learn(texts[start:stop], labels[start:stop])
        assert_is_the_joint_fit(learner, texts[:stop], labels[:stop], descriptions)
    learner.forget(texts[:1], labels[:1])
    assert_is_the_joint_fit(learner, texts[1:], labels[1:], descriptions)
    assert learner.info().counts == {"card": 29, "pin": 30, "refund": 0}


def test_more_descriptions_than_features():
    learner, descriptions = new(8), {f"class {at}": f"word{at}" for at in range(20)}
    learner.describe(descriptions)
    assert_is_the_joint_fit(learner, [], [], descriptions)


@each_task
@each_solve
def test_the_audit_counts_examples_alone_and_is_that_of_forgetting_each(task, size):
    texts, labels = examples(15, task, ["card", "pin"])
    texts, labels = [*texts, "money back"], [*labels, "refund" if task == "classes" else ["refund"]]
    learner = new(size, task, tune=False)
    learner.describe(TOPICS | {"other": "weather"})
    learner.learn(texts, labels)
    found = learner.audit()
    assert len(found.ids) == len(texts)
    learner.estimator._model.configure(threshold=learner.info().threshold)
    for text, label, predicted in zip(texts, labels, found.predictions, strict=True):
        learner.forget([text], [label])
        assert learner.predict([text]) == [predicted]
        learner.learn([text], [label])


@each_task
def test_neither_order_nor_history_shows_in_the_saved_model(task, tmp_path):
    texts, labels = examples(10, task, ["card", "pin"])
    first, second, other = (new(task=task) for _ in range(3))
    first.describe(TOPICS)
    first.learn(texts, labels)
    second.learn(texts[::-1], labels[::-1])
    plain = second.digest()
    second.describe({"refund": "wrong", "gone": "soon", "pin": TOPICS["pin"]})
    second.predict(texts)
    other.describe(dict(reversed(TOPICS.items())))
    assert second.describe({"refund": [], "gone": None}).removed_classes == ["gone", "refund"]
    assert second.merge(other).new_classes == ["refund"]
    assert first.digest() == second.digest() != plain
    for each, name in ((first, "first"), (second, "second")):
        each.save(tmp_path / name)
    assert first.info() == second.info()
    np.testing.assert_allclose(first.predict_proba(texts), second.predict_proba(texts), atol=1e-9)
    second.describe(dict.fromkeys(TOPICS))
    assert second.digest() == plain


@each_task
@pytest.mark.parametrize("scaling", ["l2", "standard"])
def test_descriptions_stay_through_sync_and_follow_their_class(task, scaling):
    def fresh(descriptions, topics, encoder=None, size=400):
        model = Learner(
            encoder or Words(), task=task, n_components=size, scaling=scaling, cache=False
        )
        model.learn(*examples(6, task, topics))
        model.describe(descriptions)
        return model.digest()

    learner = new(task=task, scaling=scaling, keep_inputs=True)
    learner.learn(*examples(6, task))
    learner.describe(TOPICS | {"cash": TOPICS["refund"], "fee": "a charge"})
    assert learner.sync(*examples(6, task, ["card", "pin"])).removed_classes == []
    learner.predict(["a charge"])
    learner.relabel({"cash": "refund", "fee": "cost"})
    descriptions = TOPICS | {"cost": "a charge"}
    assert learner.digest() == fresh(descriptions, ["card", "pin"])
    assert_is_the_joint_fit(learner, *examples(6, task, ["card", "pin"]), descriptions)
    assert learner.forget(label="cost").removed_classes == ["cost"]
    learner.rebuild(n_components=90)
    assert learner.digest() == fresh(TOPICS, ["card", "pin"], size=90)
    learner.rebuild(encoder=Words(40))
    assert learner.digest() == fresh(TOPICS, ["card", "pin"], Words(40), 90)
    assert learner.forget(label="pin").removed_classes == ["pin"]
    assert list(learner.info().descriptions) == ["card", "refund"]


def test_joining_two_versions_of_a_file_brings_back_no_class(tmp_path):
    first, path = new(), tmp_path / "m.gram"
    first.describe(["a", "b", "c"])
    first.save(path)
    second = Learner.load(path, Words())
    first.forget(label="a")
    first.describe(["d"])
    first.save(path)
    second.forget(label="b")
    change = second.merge(path)
    assert (change.new_classes, change.removed_classes) == (["d"], ["a"])
    assert list(second.classes) == ["c", "d"]


def test_a_model_of_descriptions_alone_is_rebuilt():
    learner, expected = new(alpha=2), Learner(Words(40), n_components=90, gamma=1, cache=False)
    for each in (learner, expected):
        each.describe({1: "one", 2: "two"})
    learner.rebuild(gamma=1)
    learner.rebuild(encoder=Words(40), n_components=90)
    assert (learner.digest(), learner.classes) == (expected.digest(), [1, 2])
    assert learner.info().settings["alpha"] == 2


@each_solve
def test_the_votes_of_descriptions_and_examples_add_up_to_the_score(size):
    learner = new(size)
    learner.describe(TOPICS)
    for _ in range(2):
        found = learner.explain("lost card", top=None)
        votes = [each for each in found.evidence if each.label == found.label]
        assert sum(each.vote for each in votes) == pytest.approx(found.score, abs=1e-7)
        assert [each.example for each in votes if each.description] == [TOPICS[found.label]]
        assert "description" in str(found)
        learner.learn(*examples(12))


@pytest.mark.parametrize(
    ("classes", "cause"),
    [
        ("card", "a list of names"),
        ([], "a list of names"),
        ([1, 2], "no word in it"),
        ({"card": " "}, "not blank"),
        ({"card": [3]}, "not blank"),
        ({" ": "a text"}, "cannot be blank"),
        ({"fee": "a charge", "absent": None}, "no class 'absent'"),
    ],
)
def test_bad_descriptions_change_nothing(classes, cause):
    learner = new()
    learner.describe(TOPICS)
    digest = learner.digest()
    with pytest.raises(ValueError, match=cause):
        learner.describe(classes)
    assert learner.digest() == digest


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("pictures.gram", 'pictures.*like="a phrase"'),
        ("sounds.gram", "takes sounds"),
        ("mixed.gram", "rows of a table"),
        ("vectors-json.gram", "takes vectors"),
        ("prices.gram", "model of numbers"),
        ("matrix-export.gram", "readout-only"),
    ],
)
def test_only_a_full_model_of_texts_takes_descriptions(name, cause):
    with pytest.raises(ValueError, match=cause):
        Learner.load(ROOT / "tests" / "fixtures" / "v3-files" / name).describe(["red"])


NAMES = st.sampled_from(["a", "b", "c"])
TEXTS = st.sampled_from(["card", "lost card", "pin", "pin code", "refund"])
DESCRIPTIONS = st.dictionaries(NAMES, st.sets(TEXTS, min_size=1, max_size=2), min_size=1)
EXAMPLES = st.dictionaries(TEXTS, NAMES, min_size=1)
has_classes = precondition(lambda machine: machine.rows or machine.pairs)


class Describing(RuleBasedStateMachine):
    """`rows` has each example's class by its text, and `pairs` each class with a description."""

    @initialize(size=st.sampled_from([4, 40]), task=st.sampled_from(["classes", "tags"]))
    def start(self, size, task):
        self.size, self.task, self.rows, self.pairs = size, task, {}, {("a", "card")}
        self.learner = self.fresh(self.rows, self.pairs)

    def given(self, rows):
        return list(rows), [name if self.task == "classes" else [name] for name in rows.values()]

    def fresh(self, rows, pairs):
        learner = new(self.size, self.task)
        if rows:
            learner.learn(*self.given(rows))
        if pairs:
            learner.describe(self.by_name(pairs))
        return learner

    def by_name(self, pairs):
        return {name: sorted(text for own, text in pairs if own == name) for name, _ in pairs}

    @rule(given=DESCRIPTIONS)
    def describe(self, given):
        self.learner.describe(given)
        self.pairs = {pair for pair in self.pairs if pair[0] not in given}
        self.pairs |= {(name, text) for name in given for text in given[name]}

    @rule(rows=EXAMPLES)
    def learn(self, rows):
        rows = {text: name for text, name in rows.items() if text not in self.rows}
        if rows:
            assert self.learner.learn(*self.given(rows)).added == len(rows)
        self.rows |= rows

    @rule(rows=EXAMPLES)
    def sync(self, rows):
        self.learner.sync(*self.given(rows), confirm=True)
        self.rows = rows

    @rule(given=DESCRIPTIONS)
    def merge(self, given):
        pairs = {(name, text) for name in given for text in given[name]}
        self.learner.merge(self.fresh(self.rows, pairs))
        self.pairs |= pairs

    @rule(n=st.integers(1, 3))
    def keep_the_last(self, n):
        self.learner.forget(keep_last=n)
        self.rows = dict(list(self.rows.items())[-n:])

    @has_classes
    @rule(data=st.data(), target_name=NAMES)
    def relabel(self, data, target_name):
        names = {data.draw(st.sampled_from(self.learner.classes)): target_name}
        self.learner.relabel(names)
        self.rows = {text: names.get(name, name) for text, name in self.rows.items()}
        self.pairs = {(names.get(name, name), text) for name, text in self.pairs}

    @has_classes
    @rule(data=st.data(), with_examples=st.booleans())
    def take_out(self, data, with_examples):
        gone = data.draw(st.sampled_from(self.learner.classes))
        if with_examples:
            self.learner.forget(label=gone)
            self.rows = {text: name for text, name in self.rows.items() if name != gone}
        else:
            self.learner.describe({gone: None})
        self.pairs = {pair for pair in self.pairs if pair[0] != gone}

    @has_classes
    @rule(size=st.sampled_from([4, 40]))
    def rebuild(self, size):
        self.learner.rebuild(n_components=size)
        self.size = size

    @rule(ours=DESCRIPTIONS, theirs=DESCRIPTIONS)
    def two_learners_describe_one_file_and_join(self, ours, theirs):
        old = self.pairs
        with tempfile.TemporaryDirectory() as folder:
            self.learner.save(file := f"{folder}/m.gram")
            with Learner.open(file, encoder=Words(), cache=False) as other:
                other.describe(theirs)
            self.describe(ours)
            self.learner.merge(file)
            self.learner.save(file)
        self.pairs -= {(name, text) for name, text in old if text not in theirs.get(name, [text])}
        self.pairs |= {(name, text) for name in theirs for text in theirs[name]} - old

    @rule()
    def go_on_with_a_copy(self):
        self.learner = pickle.loads(pickle.dumps(self.learner))

    @has_classes
    @rule()
    def check(self):
        self.learner.predict(["card"])
        info = self.learner.info()
        assert (info.examples, info.descriptions) == (len(self.rows), self.by_name(self.pairs))
        assert self.learner.digest() == self.fresh(self.rows, self.pairs).digest()
        assert_is_the_joint_fit(self.learner, *self.given(self.rows), info.descriptions)


TestDescribing = Describing.TestCase
TestDescribing.settings = settings(
    stateful_step_count=20, max_examples=settings().max_examples // 3
)


def test_the_command(tmp_path, monkeypatch, capsys):
    from tiny_encoders import make_bert

    def run(*arguments):
        assert main(list(arguments)) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    make_bert(tmp_path / "bert")
    classes = ["card", "weather=will it rain", "weather=sunny today"]
    assert "Created m" in run("describe", "m", *classes, "--encoder", "bert", "--components", "300")
    assert "sunny today" in run("info", "m")
    (row,) = csv.DictReader(io.StringIO(run("predict", "m", "--text", "will it rain")))
    assert row["label"] == "weather"
    run("describe", "m", "late", "--dry-run")
    assert "Removed classes: 'card'" in run("describe", "m", "card=")
    assert Learner.load("m").info().descriptions == {"weather": ["sunny today", "will it rain"]}
