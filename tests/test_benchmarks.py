"""The benchmarks run, do the same work on every side, and judge rightly. Nothing here is timed."""

import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import sklearn

from benchmarks import __main__ as suites
from benchmarks import contenders, exported, live, report, tables, tuning
from benchmarks.data import Work, made_up
from benchmarks.meter import Job, Meter
from gram_mlx._engine.features.compiled import instruction_sets


@pytest.fixture
def work(tmp_path):
    return Work(None, str(tmp_path), n_components=100, rows=500)


def run_here(job):
    meter = Meter()
    with sklearn.config_context():  # The peer turns scikit-learn's checks off.
        getattr(contenders, job.function)(meter, job.work, **job.arguments)
    return meter


@pytest.mark.slow
def test_the_quick_run_measures_every_headline_on_like_work(tmp_path):
    assert (
        suites.main(["--quick", "--out", str(tmp_path), "--rows", "2000", "--components", "600"])
        == 0
    )
    written = {"results.json", "results.md", "peers.png", "sizes.png"}
    assert {path.name for path in tmp_path.iterdir()} == written
    assert "not measured" not in (tmp_path / "results.md").read_text()
    runs = json.loads((tmp_path / "results.json").read_text())["runs"]
    [own], [peer] = runs[suites.OURS], runs[suites.SKLEARN]
    assert own["accuracy"] > 0.1  # Ten times chance.
    assert peer["accuracy"] == pytest.approx(own["accuracy"], abs=0.08)


def test_the_other_suites_give_every_reading_that_they_compare(work):
    names = ["update", "tasks", "sweep", "growth"]
    runs = {job.name: [run_here(job)] for job in suites.jobs_in_turn(names, work, turns=1)}
    rows = [report.compared(runs, each) for name in names for each in suites.SUITES[name](work)]
    assert all(readings for _, _, readings, *_ in rows)


@pytest.mark.skipif("avx2" not in instruction_sets(), reason="needs AVX2")
def test_both_sides_can_be_held_to_avx2(work):
    readings = Job("", "learn", replace(work, avx2=True)).run()
    assert readings["instruction_set"] == "avx2"
    assert set(readings["blas_kernels"]) <= {"Haswell"}


def test_the_pytorch_peer_is_as_accurate(work):
    pytest.importorskip("torch")
    [torch, blas] = suites.peers(replace(work, n_components=600, rows=2000))
    accuracy = run_here(blas.over)["accuracy"]
    assert run_here(torch.over)["accuracy"] == pytest.approx(accuracy, abs=0.08)


def test_with_few_rows_scikit_learn_takes_its_dual_form(work):
    size, data = 5000, work.data().shots(1)
    with sklearn.config_context():
        fit = contenders.scikit_learn_fitter(replace(work, n_components=size))
        tracemalloc.start()
        fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * size**2 / 2  # Half of the primal matrix.


def test_a_job_serves_many_comparisons_and_only_headlines_repeat(work):
    names = [job.name for job in suites.jobs_in_turn(["learn", "peers"], work, turns=2)]
    turn = [suites.SKLEARN, suites.OURS]
    assert names == [*turn, suites.PYTORCH, f"{suites.OURS}, BLAS", *turn]


@pytest.mark.parametrize(
    ("over", "under", "target", "expected"),
    [
        ([12, 9, 13], [10, 9, 50], {"at_least": 1.2}, ("1.20 x (0.26 to 1.20)", "met")),
        ([19.99], [10], {"at_least": 2}, ("1.99 x", "**missed**")),
        ([11.51], [10], {"at_most": 1.15}, ("1.16 x", "**missed**")),
        ([3], [2], {}, ("1.50 x", "")),
        ([3], [], {"at_least": 1}, ("", "not measured")),
    ],
)
def test_targets_are_met_missed_or_not_measured(work, over, under, target, expected):
    runs = {"a": [{"t_s": time} for time in over], "b": [{"t_s": time} for time in under]}
    comparison = suites.Comparison("", "t_s", Job("a", "", work), Job("b", "", work), **target)
    assert report.compared(runs, comparison)[3::2] == expected


def test_a_job_that_fails_gives_its_last_words(work):
    assert "No such file" in Job("", "add_to_loaded", work, {"file": "none"}).run()["error"]


@pytest.fixture
def features(tmp_path):
    (x, y), (x_test, y_test) = made_up(240, 12, seed=1), made_up(240, 12, seed=2)
    np.savez(tmp_path / "blobs.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    return str(tmp_path / "blobs.npz")


def test_the_table_of_exports(features, capsys):
    pytest.importorskip("onnxruntime")
    exported.main([features, "--components", "100"])
    assert capsys.readouterr().out.count("240 of 240") == 2


def test_the_table_of_live_changes(features, capsys):
    settings = ["--sizes", "200", "--components", "300", "--seconds", "0.1", "--only", "speed"]
    live.main(["--features", features, *settings])
    assert capsys.readouterr().out.count(" x ") == len(live.CHANGES)


def test_the_tuned_head_and_its_peer_both_read_digits(capsys):
    tuning.main(["--only", "classes", "--sets", "digits", "--components", "500"])
    [row] = [line for line in capsys.readouterr().out.splitlines() if "1,198" in line]
    assert min(float(cell.split("/")[0]) for cell in row.split("|")[3:6]) > 90


@pytest.mark.usefixtures("shared_data")
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_on_a_table_ours_and_the_peers_all_beat_the_commonest_class(capsys):
    tables.main(["--only", "quality", "--tables", "German credit", "--components", "500"])
    [row] = [line for line in capsys.readouterr().out.splitlines() if "German credit" in line]
    commonest = 100 * (tables.PROBLEMS["German credit"]().test["label"] == 1).mean()
    assert min(map(float, row.split("|")[3:6])) > commonest
