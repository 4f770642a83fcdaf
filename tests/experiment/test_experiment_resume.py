"""An interrupted run goes on from its last finished stage."""

import contextlib
import io
import shutil

import pytest
from sklearn.datasets import make_blobs

from gram_mlx import experiment

X, Y = make_blobs(32, n_features=40, centers=4, cluster_std=12, random_state=0)
SETTINGS = {"n_components": 30, "seeds": 2, "blurry": 20, "baselines": "ranpac,slda", "figures": ()}


class Terminal(io.StringIO):
    """Its user presses Ctrl-C on reading `cue`."""

    def __init__(self, cue):
        super().__init__()
        self.cue = cue

    def write(self, text):
        if self.cue and self.cue in text:
            raise KeyboardInterrupt
        return super().write(text)


def run(folder, cue=None, x=X, **changes):
    with contextlib.redirect_stderr(Terminal(cue)) as terminal:
        metrics = experiment.run({"x": x, "y": Y}, out=folder, **SETTINGS | changes)
    return metrics, terminal.getvalue()


def untimed(value):
    if isinstance(value, dict):
        return {key: untimed(inner) for key, inner in value.items() if "seconds" not in key}
    return [untimed(inner) for inner in value] if isinstance(value, list) else value


@pytest.fixture(scope="module")
def stopped_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopped")
    (folder / "accuracy.pdf").write_text("from an earlier run")
    with pytest.raises(KeyboardInterrupt):
        run(folder, cue="seed 1 (2 of 2): RanPAC")
    return folder


@pytest.fixture
def stopped(stopped_once, tmp_path):
    return shutil.copytree(stopped_once, tmp_path / "stopped")


def test_an_interrupted_run_keeps_its_finished_seeds(stopped):
    assert not (stopped / "accuracy.pdf").exists()
    assert "finished: 1 of 2" in " ".join((stopped / "report.md").read_text("utf-8").split())


def test_resuming_repeats_no_stage_and_ends_as_an_unbroken_run(stopped, tmp_path):
    resumed, shown = run(stopped)
    assert "resuming" in shown
    assert "Gram learner" not in shown
    assert shown.count("RanPAC") == 1
    assert untimed(resumed) == untimed(run(tmp_path / "unbroken")[0])
    assert not (stopped / "unfinished.json").exists()


@pytest.mark.parametrize(
    ("changes", "cause"), [({"x": X + 1}, "features"), ({"blurry": 0}, "blurry")]
)
def test_another_experiment_takes_nothing_from_it(stopped, changes, cause):
    _, shown = run(stopped, seeds=1, **changes)
    assert f"differs in {cause}\n" in shown
    assert "Gram learner" in shown


def test_a_mistyped_run_that_is_stopped_at_once_costs_nothing(stopped):
    with pytest.raises(KeyboardInterrupt):
        run(stopped, cue="Gram learner", n_components=3)
    assert "Gram learner" not in run(stopped, seeds=1)[1]


def test_a_damaged_checkpoint_is_passed_over(stopped):
    (stopped / "unfinished.json").write_text('{"identity": ')
    _, shown = run(stopped, seeds=1)
    assert "is damaged" in shown
    assert "Gram learner" in shown
