"""Any mix of operations leaves the model of a plain list of rows, for each kind of target."""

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
from support import BACKENDS, blobs, small_blocks, weights_of

from gram_mlx import GramClassifier, GramRegressor, GramTagger
from gram_mlx._system.tuning import default_unsure

POOL, _ = blobs(4, 3, 3)
NAMES = ["a", "b", "zebra crossing", "ü"]
has_rows = precondition(lambda machine: machine.rows)


def as_arrays(rows):
    return POOL[[index for index, _ in rows]], [label for _, label in rows]


class Machine(RuleBasedStateMachine):
    """`rows` is the plain list, and `kept` those of them whose examples the model must have."""

    @initialize(
        size=st.sampled_from([10, 56]),
        scaling=st.sampled_from(["l2", "standard"]),
        keep=st.booleans(),
        data=st.data(),
    )
    def start(self, size, scaling, keep, data):
        self.cleanup = ExitStack()
        self.cleanup.enter_context(small_blocks(block_rows=7, panel_rows=24))
        self.folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.size, self.scaling, self.rows = size, scaling, self.draw(data)
        self.model, self.kept = self.model_of(self.rows, keep), Counter(self.rows if keep else [])

    def teardown(self):
        if hasattr(self, "cleanup"):
            self.cleanup.close()

    def draw(self, data, least=1):
        row = st.tuples(st.integers(0, len(POOL) - 1), st.sampled_from(self.labels))
        return data.draw(st.lists(row, min_size=least, max_size=12))

    def model_of(self, rows, keep):
        model = self.kind(self.size, scaling=self.scaling, keep_examples=keep)
        if self.scaling == "standard":
            model.fit_scaler(POOL)
        return model.partial_fit(*as_arrays(rows))

    def record(self, gone=(), new=(), have_examples=True):
        self.rows = list((Counter(self.rows) - Counter(gone) + Counter(new)).elements())
        self.kept -= Counter(gone)
        if self.model.keep_examples and have_examples:
            self.kept += Counter(new)

    def some_rows(self, data):
        chosen = data.draw(st.sets(st.integers(0, len(self.rows) - 1), min_size=1))
        return [self.rows[index] for index in sorted(chosen)]

    def rename(self, new_label):
        self.rows = [(index, new_label(label)) for index, label in self.rows]
        self.kept = Counter((index, new_label(label)) for index, label in self.kept.elements())

    @rule(data=st.data())
    def learn(self, data):
        rows = self.draw(data)
        self.model.partial_fit(*as_arrays(rows))
        self.record(new=rows)

    @rule(data=st.data())
    def offer_a_bad_batch(self, data):
        X, y = as_arrays(self.draw(data))
        X[-1, 0] = np.nan
        with pytest.raises(ValueError, match="NaN"):
            self.model.partial_fit(X, y)

    @has_rows
    @rule(data=st.data())
    def forget(self, data):
        rows = self.some_rows(data)
        self.model.forget(*as_arrays(rows))
        self.record(gone=rows)

    @has_rows
    @rule(data=st.data())
    def swap_rows(self, data):
        gone, new, model = self.some_rows(data), self.draw(data), self.model._current()
        model.update(model.batch(*as_arrays(gone)), model.batch(*as_arrays(new)))
        self.record(gone, new)

    @rule(data=st.data())
    def forget_once_too_often(self, data):
        with pytest.raises(ValueError, match="Nothing was forgotten"):
            self.model.forget(*as_arrays([*self.rows, *self.draw(data)]))

    @rule(data=st.data(), keep=st.booleans(), summed=st.booleans())
    def merge(self, data, keep, summed):
        rows = self.draw(data)
        other = self.model_of(rows, keep)
        if summed:
            other.digest()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            self.model.merge(other)
        shared = any("share" in str(warning.message) for warning in caught)
        assert shared == bool(set(rows) & set(self.rows))
        self.record(new=rows, have_examples=keep)

    @rule(
        option=st.tuples(st.just("backend"), st.sampled_from(BACKENDS))
        | st.tuples(st.just("alpha"), st.sampled_from([0.01, 0.1, 3]))
        | st.tuples(st.just("keep_examples"), st.booleans())
    )
    def change_an_option(self, option):
        self.model.set_params(**dict([option]))
        if not self.model.keep_examples:
            self.kept.clear()

    @precondition(lambda machine: any(label for _, label in machine.rows))
    @rule()
    def tune_alpha(self):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The best alpha")
            self.model.tune_alpha(*as_arrays(self.rows), alphas=[0.01, 1, 10])

    @rule()
    def save_and_load(self):
        self.model.save(self.folder / "model")
        self.model = self.kind.load(self.folder / "model")

    @rule()
    def pickle_and_unpickle(self):
        self.model = pickle.loads(pickle.dumps(self.model))

    @has_rows
    @rule()
    def export(self):
        self.model.save(self.folder / "readout", readout_only=True)
        exported = self.kind.load(self.folder / "readout")
        np.testing.assert_array_equal(exported.predict(POOL), self.model.predict(POOL))

    # These are rules, not invariants, so that work can pile up unread, unflushed and unsolved.
    @has_rows
    @rule()
    def check_the_digest(self):
        assert self.model.digest() == self.digest(*as_arrays(self.rows), *oracle.map_of(self.model))

    @has_rows
    @rule()
    def check_the_solution(self):
        X, y = as_arrays(self.rows)
        features, targets = self.model.feature_map_.transform(X), self.targets(y)
        is_penalised = self.kind is not GramRegressor
        weights = oracle.least_squares(features, targets, self.model.alpha, is_penalised)
        scale = np.abs(targets).max(axis=0, initial=1)[:, None]
        np.testing.assert_allclose(weights_of(self.model) / scale, weights / scale, atol=1e-8)

    @rule()
    def check_the_examples(self):
        kept = self.model._current().kept()
        places = self.model.feature_map_.quantise(POOL).hashes().tolist()
        indices = map(places.index, kept.rows.hashes().tolist())
        assert Counter(zip(indices, kept.labels, strict=True)) == self.kept

    @invariant()
    def knows_its_rows(self):
        every = [(index, label) for index in range(len(POOL)) for label in self.labels]
        held = self.model.has_learned(*as_arrays(every))
        assert held.tolist() == [row in self.rows for row in every]


class Classifying(Machine):
    kind, labels, digest = GramClassifier, NAMES, staticmethod(oracle.digest)

    def targets(self, y):
        return np.array(y)[:, None] == np.unique(y)

    @has_rows
    @rule(data=st.data())
    def relabel(self, data):
        old = st.sampled_from(self.model.classes_.tolist())
        names = data.draw(st.dictionaries(old, st.sampled_from(NAMES)))
        self.model.relabel(names)
        self.rename(lambda label: names.get(label, label))

    @has_rows
    @rule()
    def tune_unsure(self):
        self.model.tune_unsure(*as_arrays(self.rows), accuracy=0)
        assert self.model.unsure_threshold_ == default_unsure(self.model.class_count_.tolist())

    @invariant()
    def counts_its_classes(self):
        counts = dict(zip(self.model.classes_, self.model.class_count_, strict=True))
        assert counts == Counter(label for _, label in self.rows)


class Tagging(Machine):
    kind, digest = GramTagger, staticmethod(oracle.digest_of_tags)
    labels = ((), ("a",), ("b",), ("a", "b"), ("b", "ü"), ("a", "b", "ü"))

    def targets(self, y):
        tags = sorted({tag for row in y for tag in row})
        return np.array([[tag in row for tag in tags] for row in y], float)

    @precondition(lambda machine: any(tags for _, tags in machine.rows))
    @rule(data=st.data())
    def rename_and_drop(self, data):
        old = st.sampled_from(self.model.classes_.tolist())
        names = data.draw(st.dictionaries(old, st.sampled_from([*NAMES, None])))

        def renamed(tags):
            return [new for new in (names.get(tag, tag) for tag in tags) if new is not None]

        unkept = [renamed(tags) for _, tags in Counter(self.rows) - self.kept]
        if any(len(set(tags)) < len(tags) for tags in unkept):
            with pytest.raises(ValueError, match="two tags that would be joined"):
                self.model.relabel(names)
        else:
            self.model.relabel(names)
            self.rename(lambda tags: tuple(sorted(set(renamed(tags)))))


class Regressing(Machine):
    kind, digest = GramRegressor, staticmethod(oracle.digest_of_numbers)
    labels = ((0.0, 1.0), (-0.1, 1e6 + 0.3), (0.1, 1e6), (1e30, -5e-324))

    def targets(self, y):
        return np.array(y)


TestClassifying, TestTagging = Classifying.TestCase, Tagging.TestCase
TestRegressing = Regressing.TestCase
for case in (TestClassifying, TestTagging, TestRegressing):
    case.settings = settings(stateful_step_count=30)
del case
