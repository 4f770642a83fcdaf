"""Any mix of operations leaves the model of a plain list of rows."""

import pickle
import tempfile
import warnings
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import oracle
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from support import BACKENDS, blobs, small, small_blocks, weights_of

from gram_mlx import GramClassifier, compare

POOL, _ = blobs(4, 3, 3)
LABELS = ["a", "b", "zebra crossing", "ü"]
example = st.tuples(st.integers(0, len(POOL) - 1), st.sampled_from(LABELS))
examples = st.lists(example, min_size=1, max_size=12)
has_rows = precondition(lambda machine: machine.rows)


def as_arrays(rows):
    return POOL[[index for index, _ in rows]], [label for _, label in rows]


class Machine(RuleBasedStateMachine):
    @initialize(scaling=st.sampled_from(["l2", "standard"]), rows=examples)
    def start(self, scaling, rows):
        self.cleanup = ExitStack()
        self.cleanup.enter_context(small_blocks(block_rows=7, panel_rows=24))
        self.path = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory())) / "model"
        self.scaling = scaling
        self.model, self.rows = self.model_of(rows), list(rows)

    def teardown(self):
        if hasattr(self, "cleanup"):
            self.cleanup.close()

    def model_of(self, rows):
        model = small(56, scaling=self.scaling)
        if self.scaling == "standard":
            model.fit_scaler(POOL)
        return model.partial_fit(*as_arrays(rows))

    def reference_scores(self):
        X, y = as_arrays(self.rows)
        transform = self.model.feature_map_.transform
        weights = oracle.ridge(transform(X), y, self.model.alpha)
        counts = np.unique(y, return_counts=True)[1]
        balance = (counts.mean() / counts) ** self.model.balance
        return weights, (transform(POOL) @ weights[:, :-1].T + weights[:, -1]) * balance

    @rule(rows=examples)
    def learn(self, rows):
        self.model.partial_fit(*as_arrays(rows))
        self.rows += rows

    @rule(rows=examples)
    def offer_a_bad_batch(self, rows):
        X, y = as_arrays(rows)
        X[-1, 0] = np.nan
        with pytest.raises(ValueError, match="NaN"):
            self.model.partial_fit(X, y)

    @has_rows
    @rule(data=st.data())
    def forget(self, data):
        chosen = data.draw(st.sets(st.integers(0, len(self.rows) - 1), min_size=1))
        self.model.forget(*as_arrays([self.rows[index] for index in chosen]))
        self.rows = [row for index, row in enumerate(self.rows) if index not in chosen]

    @rule(row=example)
    def forget_once_too_often(self, row):
        with pytest.raises(ValueError, match="Nothing was forgotten"):
            self.model.forget(*as_arrays([*self.rows, row]))

    @rule(rows=examples)
    def merge(self, rows):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            self.model.merge(self.model_of(rows))
        shared = any("share" in str(warning.message) for warning in caught)
        assert shared == bool(set(rows) & set(self.rows))
        self.rows += rows

    @has_rows
    @rule(data=st.data())
    def relabel(self, data):
        old = st.sampled_from(sorted({label for _, label in self.rows}))
        names = data.draw(st.dictionaries(old, st.sampled_from(LABELS)))
        self.model.relabel(names)
        self.rows = [(index, names.get(label, label)) for index, label in self.rows]

    @rule(
        option=st.tuples(st.just("backend"), st.sampled_from(BACKENDS))
        | st.tuples(st.just("alpha"), st.sampled_from([0.01, 0.1, 3]))
        | st.tuples(st.just("balance"), st.sampled_from([0, 0.5]))
    )
    def change_an_option(self, option):
        self.model.set_params(**dict([option]))

    @has_rows
    @rule()
    def tune(self):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The best alpha")
            self.model.tune_alpha(*as_arrays(self.rows), alphas=[0.01, 1, 10])
        self.model.tune_unsure(*as_arrays(self.rows), accuracy=0)
        assert not self.model.unsure(as_arrays(self.rows)[0]).any()

    @rule()
    def save_and_load(self):
        self.model.save(self.path)
        self.model = GramClassifier.load(self.path)

    @rule()
    def pickle_and_unpickle(self):
        self.model = pickle.loads(pickle.dumps(self.model))

    @has_rows
    @rule()
    def export(self):
        self.model.save(self.path, readout_only=True)
        exported = GramClassifier.load(self.path)
        np.testing.assert_array_equal(exported.predict_proba(POOL), self.model.predict_proba(POOL))
        assert not len(compare(self.model, exported, *as_arrays(self.rows)).broken)

    # These two are rules, not invariants, so that work can pile up unflushed and unsolved.
    @has_rows
    @rule()
    def check_the_digest(self):
        expected = oracle.digest(*as_arrays(self.rows), *oracle.map_of(self.model))
        assert self.model.digest() == expected

    @has_rows
    @rule()
    def check_the_solution(self):
        weights, scores = self.reference_scores()
        assert np.abs(weights_of(self.model) - weights).max() < 1e-8
        chosen = self.model.predict_proba(POOL).argmax(axis=1)
        assert (scores[np.arange(len(POOL)), chosen] > scores.max(axis=1) - 1e-8).all()

    @invariant()
    def knows_its_rows(self):
        counts = dict(zip(self.model.classes_, self.model.class_count_, strict=True))
        assert counts == Counter(label for _, label in self.rows)
        every = [(index, label) for index in range(len(POOL)) for label in LABELS]
        held = self.model.has_learned(*as_arrays(every))
        assert held.tolist() == [row in self.rows for row in every]


TestMachine = Machine.TestCase
TestMachine.settings = settings(stateful_step_count=30)
