"""Any mix of calls leaves a Learner the model of a plain list of examples, in any spelling."""

import copy
import pickle
import tempfile
import warnings
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from support import blobs, small_blocks, weights_of

from gram_mlx import GramClassifier, GramRegressor, GramTagger, Learner, ModelFileError

POOL, _ = blobs(4, 2, 3)
OWN_IDS = ["u", "v", "w", "x", "y", "z"]
SPELLINGS = {
    "1": ["1", "1.0", " 1.00", "1.000e+00"],
    "1.5": ["1.5"],
    "True": ["TRUE", "true", "True"],
    "é": ["é", "e\u0301 "],
}
has_rows = precondition(lambda machine: machine.rows)


class Machine(RuleBasedStateMachine):
    """`rows` is the plain list: by its id, each example's place in POOL and its label."""

    @initialize(size=st.sampled_from([8, 40]), tune=st.booleans(), data=st.data())
    def start(self, size, tune, data):
        self.cleanup = ExitStack()
        self.cleanup.enter_context(small_blocks(block_rows=5, panel_rows=24))
        self.cleanup.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", UserWarning)
        self.file = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()), "model")
        self.size, self.tune = size, tune
        self.learner, self.rows = self.learner_of(self.draw(data), data)
        #: Whether the learner has loaded or saved the file, and another has changed it since.
        self.has_file = self.is_outdated = False

    def teardown(self):
        if hasattr(self, "cleanup"):
            self.cleanup.close()

    def draw(self, data):
        """Rows of a place, a label, and an id or None. No id comes twice."""
        row = st.tuples(st.integers(0, len(POOL) - 1), st.sampled_from(self.labels))
        rows = data.draw(st.lists(row, min_size=1, max_size=8))
        ids = data.draw(st.permutations([*OWN_IDS, *[None] * 6]))
        return [(*row, name) for row, name in zip(rows, ids, strict=False)]

    def given(self, rows, data):
        places, labels, ids = zip(*rows, strict=True)
        return POOL[list(places)], [self.spelled(label, data) for label in labels], list(ids)

    def learner_of(self, rows, data):
        learner = Learner(task=self.task, n_components=self.size, tune=self.tune)
        ids = learner.learn(*self.given(rows, data)).ids
        return learner, {name: row[:2] for name, row in zip(ids, rows, strict=True)}

    def joint_fit(self, **options):
        places, labels = zip(*self.rows.values(), strict=True)
        return self.kind(self.size, **options).fit(POOL[list(places)], list(labels))

    def clashes(self, rows):
        return any(name in self.rows and self.rows[name][0] != at for at, _, name in rows)

    def after_learning(self, learner, rows, data):
        """Teach `learner`, which holds `self.rows`, and return the plain list that results."""
        change = learner.learn(*self.given(rows, data))
        assert len(set(change.ids)) == len(rows)
        assert all(row[2] in (None, name) for row, name in zip(rows, change.ids, strict=True))
        given = {name: row[:2] for name, row in zip(change.ids, rows, strict=True)}
        assert not self.clashes((*row, name) for name, row in given.items())
        # Only a made id may give way, and only to the user's id for the same content.
        renamed = self.rows.keys() - {each.id for each in learner.examples()}
        assert not renamed & {*OWN_IDS}
        named = Counter(at for at, _, name in rows if name and name not in self.rows)
        assert Counter(self.rows[name][0] for name in renamed) <= named
        after = {name: row for name, row in self.rows.items() if name not in renamed} | given
        assert change.added == len(after) - len(self.rows)
        assert change.added + change.moved + change.already_known == len(rows)
        assert learner.learn(*self.given(rows, data)).already_known == len(rows)
        return after

    def shown_ids(self, data):
        """The ids in one of the results that name learned examples."""
        result = data.draw(st.sampled_from(["examples", "explain", "audit", "dry run"]))
        if result == "explain":
            found = [each.id for each in self.learner.explain(POOL[0], top=None).evidence]
        elif result == "audit" and len(self.rows) > 1:
            found = self.learner.audit().ids
        elif result == "dry run":
            found = [name for name, *_ in self.learner.forget(keep_last=1, dry_run=True).edits]
        else:
            found = []
        return sorted(found or (each.id for each in self.learner.examples()))

    @rule(data=st.data())
    def learn(self, data):
        rows = self.draw(data)
        if self.clashes(rows):
            with pytest.raises(ValueError, match="other content"):
                self.learner.learn(*self.given(rows, data))
        else:
            self.rows = self.after_learning(self.learner, rows, data)

    @rule(data=st.data())
    def sync(self, data):
        rows = self.draw(data)
        self.learner.sync(*self.given(rows, data), confirm=True)
        ids = [each.id for each in self.learner.examples()]
        assert all(row[2] in (None, name) for row, name in zip(rows, ids, strict=True))
        self.rows = {name: row[:2] for name, row in zip(ids, rows, strict=True)}

    @rule(is_a_copy=st.booleans(), data=st.data())
    def merge(self, is_a_copy, data):
        """It gives what learning the other's examples would, however the two overlap."""
        rows = self.draw(data)
        if is_a_copy and not self.clashes(rows):
            other = copy.deepcopy(self.learner)
            theirs = self.after_learning(other, rows, data)
        else:
            other, theirs = self.learner_of(rows, data)
        ids = [each.id for each in other.examples()]
        rows = [(*theirs[name], name if name in OWN_IDS else None) for name in ids]
        if self.clashes(rows):
            with pytest.raises(ValueError, match="other content"):
                self.learner.merge(other)
            return
        expected = self.after_learning(copy.deepcopy(self.learner), rows, data)
        self.learner.merge(other)
        self.rows = self.read_back()
        assert Counter(self.rows.values()) == Counter(expected.values())
        assert all(self.rows.get(name) == expected.get(name) for name in OWN_IDS)

    def read_back(self):
        """What the learner holds, as forgetting each vector in turn would show it."""
        forget = partial(self.learner.forget, ignore_missing=True, dry_run=True)
        edits = {at: forget(POOL[[at]]).edits for at in range(len(POOL))}
        places = {name: at for at in edits for name, _, _ in edits[at]}
        return {each.id: (places[each.id], each.label) for each in self.learner.examples()}

    @has_rows
    @rule(data=st.data())
    def correct_a_shown_id(self, data):
        name = data.draw(st.sampled_from(self.shown_ids(data)))
        label = data.draw(st.sampled_from(self.labels))
        self.learner.correct([name], [self.spelled(label, data)])
        self.rows[name] = self.rows[name][0], label

    @has_rows
    @rule(data=st.data())
    def forget_a_shown_id(self, data):
        name = data.draw(st.sampled_from(self.shown_ids(data)))
        assert self.learner.forget(ids=[name]).removed == 1
        del self.rows[name]

    @has_rows
    @rule(data=st.data())
    def forget_a_vector(self, data):
        place = data.draw(st.sampled_from(sorted(at for at, _ in self.rows.values())))
        self.learner.forget(POOL[[place]])
        self.rows = {name: row for name, row in self.rows.items() if row[0] != place}

    @rule(n=st.integers(1, 8))
    def keep_the_last(self, n):
        last = [each.id for each in self.learner.examples()][-n:]
        self.learner.forget(keep_last=n)
        self.rows = {name: self.rows[name] for name in last}

    @rule(data=st.data())
    def fail(self, data):
        X, labels, ids = self.given(self.draw(data), data)
        X[-1, 0] = np.nan
        for call in (self.learner.learn, self.learner.sync):
            with pytest.raises(ValueError, match="NaN"):
                call(X, labels, ids)
        with pytest.raises(ValueError, match="nothing was forgotten"):
            self.learner.forget(ids=["u", "v", "nobody"])
        with pytest.raises(ValueError, match="Nothing was corrected"):
            self.learner.correct(["nobody"], labels[:1])

    @rule(data=st.data())
    def learn_through_the_estimator(self, data):
        place, label, _ = self.draw(data)[0]
        self.learner.estimator.partial_fit(POOL[[place]], [label])
        self.rows[self.learner.examples()[-1].id] = place, label

    @has_rows
    @rule(size=st.sampled_from([8, 40]))
    def rebuild(self, size):
        self.learner.rebuild(n_components=size)
        self.size = size

    @rule(way=st.sampled_from([copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]))
    def go_on_with_a_copy(self, way):
        self.learner = way(self.learner)

    @rule(reload=st.booleans())
    def save(self, reload):
        if self.is_outdated:
            theirs = self.file.read_bytes()
            with pytest.raises(ModelFileError):
                self.learner.save(self.file)
            assert self.file.read_bytes() == theirs
            self.file.unlink()
        self.learner.save(self.file)
        self.learner = Learner.load(self.file) if reload else self.learner
        self.has_file, self.is_outdated = True, False

    @precondition(lambda machine: machine.has_file)
    @rule()
    def another_learner_changes_the_file(self):
        other = Learner.load(self.file)
        other.learn(POOL[:1], self.labels[-1:], ids=[f"theirs {other.info().examples}"])
        other.save(self.file)
        self.is_outdated = True

    @has_rows
    @rule(data=st.data())
    def two_learners_change_one_file_and_join(self, data):
        self.save(reload=data.draw(st.booleans()))
        other, old = Learner.load(self.file), dict(self.rows)
        for learner in (self.learner, other):
            for name in data.draw(st.sets(st.sampled_from(sorted(old)), max_size=3)):
                label = data.draw(st.sampled_from([None, *self.labels]))
                if label is None:
                    learner.forget(ids=[name])
                    self.rows.pop(name, None)
                elif label != old[name][1]:
                    learner.correct([name], [label])
                    self.rows |= {name: (old[name][0], label)} if name in self.rows else {}
        other.save(self.file)
        self.learner.merge(self.file)
        self.learner.save(self.file)

    # These are rules, not invariants, so that work can pile up unflushed and unsolved.
    @has_rows
    @rule()
    def check_the_digest(self):
        assert self.learner.digest() == self.joint_fit().digest()

    @has_rows
    @rule()
    def check_the_solution(self):
        self.learner.predict(POOL)
        view = self.learner.estimator
        joint = self.joint_fit(alpha=view.alpha_)
        np.testing.assert_allclose(weights_of(view), weights_of(joint), atol=1e-8)

    @invariant()
    def lists_its_examples(self):
        found = Counter((each.id, each.label) for each in self.learner.examples())
        assert found == Counter((name, label) for name, (_, label) in self.rows.items())


class Classifying(Machine):
    task, kind, labels = "classes", GramClassifier, list(SPELLINGS)

    def spelled(self, label, data):
        return data.draw(st.sampled_from(SPELLINGS[label]))


class Tagging(Machine):
    task, kind, labels = "tags", GramTagger, [(), ("1",), ("1", "True"), ("1.5", "é")]

    def spelled(self, label, data):
        return [data.draw(st.sampled_from(SPELLINGS[tag])) for tag in reversed(label)]


class Regressing(Machine):
    task, kind, labels = "numbers", GramRegressor, [0.0, -1.5, 3.0]

    def spelled(self, label, data):
        return data.draw(st.sampled_from([0, 0.0, -0.0])) if label == 0 else label


TestClassifying, TestTagging = Classifying.TestCase, Tagging.TestCase
TestRegressing = Regressing.TestCase
for case in (TestClassifying, TestTagging, TestRegressing):
    case.settings = settings(stateful_step_count=20, max_examples=settings().max_examples // 3)
del case
