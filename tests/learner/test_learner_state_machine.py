"""Any mix of calls leaves a Learner the model of a plain list of examples, in any spelling."""

import copy
import pickle
import tempfile
import warnings
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from support import blobs, small_blocks, weights_of

from gram_mlx import GramClassifier, GramRegressor, GramTagger, Learner

POOL, _ = blobs(4, 2, 3)
IDS = st.sampled_from([None, "u", "v", "w", "x", "y", "z"])
SPELLINGS = {
    "1": ["1", "1.0", " 1.00", "1.000e+00"],
    "1.5": ["1.5"],
    "True": ["TRUE", "true", "True"],
    "é": ["é", "e\u0301 "],
}
has_rows = precondition(lambda machine: machine.rows)


class Machine(RuleBasedStateMachine):
    """`rows` is the plain list: each example's place in POOL, its label and its id."""

    @initialize(size=st.sampled_from([8, 40]), tune=st.booleans(), data=st.data())
    def start(self, size, tune, data):
        self.cleanup = ExitStack()
        self.cleanup.enter_context(small_blocks(block_rows=5, panel_rows=24))
        self.cleanup.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", UserWarning)
        self.file = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()), "model")
        self.size, self.tune, self.rows = size, tune, self.draw(data)
        self.learner = self.learner_of(self.rows, data)

    def teardown(self):
        if hasattr(self, "cleanup"):
            self.cleanup.close()

    def draw(self, data):
        row = st.tuples(st.integers(0, len(POOL) - 1), st.sampled_from(self.labels), IDS)
        return data.draw(st.lists(row, min_size=1, max_size=8))

    def given(self, rows, data):
        places, labels, ids = zip(*rows, strict=True)
        return POOL[list(places)], [self.spelled(label, data) for label in labels], list(ids)

    def learner_of(self, rows, data):
        learner = Learner(task=self.task, n_components=self.size, tune=self.tune)
        learner.learn(*self.given(rows, data))
        return learner

    def joint_fit(self, **options):
        places, labels, _ = zip(*self.rows, strict=True)
        return self.kind(self.size, **options).fit(POOL[list(places)], list(labels))

    @rule(data=st.data())
    def learn(self, data):
        rows, held = self.draw(data), {row[:2] for row in self.rows}
        new = [row for row in rows if row[:2] not in held]
        change = self.learner.learn(*self.given(rows, data))
        assert (change.added, change.already_known) == (len(new), len(rows) - len(new))
        self.rows += new

    @rule(data=st.data())
    def sync(self, data):
        self.rows = [(place, label, name or "s") for place, label, name in self.draw(data)]
        self.learner.sync(*self.given(self.rows, data))

    @rule(data=st.data())
    def merge(self, data):
        rows = self.draw(data)
        self.learner.merge(self.learner_of(rows, data))
        self.rows += rows

    @rule(name=IDS.filter(bool), data=st.data())
    def correct(self, name, data):
        label = data.draw(st.sampled_from(self.labels))
        if name not in [row[2] for row in self.rows]:
            with pytest.raises(ValueError, match="Nothing was corrected"):
                self.learner.correct([name], [self.spelled(label, data)])
            return
        self.learner.correct([name], [self.spelled(label, data)])
        self.rows = [(row[0], label, name) if row[2] == name else row for row in self.rows]

    @rule(name=IDS.filter(bool))
    def forget_an_id(self, name):
        rest = [row for row in self.rows if row[2] != name]
        change = self.learner.forget(ids=[name], ignore_missing=True)
        assert change.removed == len(self.rows) - len(rest)
        self.rows = rest

    @has_rows
    @rule(data=st.data())
    def forget_a_vector(self, data):
        place = data.draw(st.sampled_from(self.rows))[0]
        self.learner.forget(POOL[[place]])
        self.rows = [row for row in self.rows if row[0] != place]

    @rule(data=st.data())
    def fail(self, data):
        X, labels, ids = self.given(self.draw(data), data)
        X[-1, 0] = np.nan
        for call in (self.learner.learn, self.learner.sync):
            with pytest.raises(ValueError, match="NaN"):
                call(X, labels, ids)
        with pytest.raises(ValueError, match="nothing was forgotten"):
            self.learner.forget(ids=["u", "v", "nobody"])

    @rule(data=st.data())
    def learn_through_the_estimator(self, data):
        place, label, _ = self.draw(data)[0]
        self.learner.estimator.partial_fit(POOL[[place]], [label])
        self.rows.append((place, label, None))

    @has_rows
    @rule(size=st.sampled_from([8, 40]))
    def rebuild(self, size):
        self.learner.rebuild(n_components=size)
        self.size = size

    @rule(way=st.sampled_from(["file", "pickle", "copy"]))
    def go_on_with_a_copy(self, way):
        if way == "file":
            self.learner.save(self.file)
            self.learner = Learner.load(self.file)
        else:
            original = self.learner
            self.learner = (
                copy.deepcopy(original) if way == "copy" else pickle.loads(pickle.dumps(original))
            )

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
        joint = self.joint_fit(alpha=view.alpha)
        np.testing.assert_allclose(weights_of(view), weights_of(joint), atol=1e-8)

    @invariant()
    def lists_its_examples(self):
        found = Counter((each.label, each.id) for each in self.learner.examples())
        assert found == Counter(row[1:] for row in self.rows)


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
