"""The benchmarks run, do the same work on every side, and judge rightly. Nothing here is timed."""

import json

import numpy as np
import pytest
from support import needs_mlx

from benchmarks import breakdown, growth, peers, quality, report, suites
from benchmarks.__main__ import main
from benchmarks.data import Work, made_up
from benchmarks.jobs import Job
from benchmarks.meter import Meter


def test_one_command_writes_json_tables_and_plots(tmp_path):
    sizes = ["--rows", "2000", "--components", "600", "--repeats", "1"]
    assert main(["--out", str(tmp_path), "--only", "peers", "sweep", *sizes]) == 0
    written = {path.name for path in tmp_path.iterdir()}
    assert written == {"results.json", "results.md", "peers.png", "sweep.png"}
    runs = json.loads((tmp_path / "results.json").read_text())["suites"]["peers"]
    ours = report.median(runs, suites.OURS, "accuracy")
    assert ours > 0.1  # Ten times chance.
    for peer in (suites.SKLEARN, suites.PYTORCH):
        assert report.median(runs, peer, "accuracy") == pytest.approx(ours, abs=0.08)
    assert report.median(runs, suites.OPEN, "panels_read") == 0


def test_targets_are_met_missed_or_not_measured():
    times = {suites.OURS: [10, 9, 50], suites.SKLEARN: [12, 9, 13], suites.PYTORCH: [21.99]}
    runs = {job: [{"learn_and_solve_s": time} for time in times[job]] for job in times}
    first, second, *rest = report._targets(runs)
    assert first[1:] == ("1.20 x (12 / 10 s); by turn 0.26 to 1.20", "1.15 x", "met")
    assert second[1:] == ("2.19 x (22 / 10 s)", "2.2 x", "**missed**")
    assert {row[-1] for row in rest} == {"not measured"}


def test_a_job_that_fails_gives_its_last_words(tmp_path):
    job = Job("", "ours.open_saved", Work(None, str(tmp_path), rows=100))
    assert "No such file" in job.run()["error"]


@needs_mlx
@pytest.mark.parametrize("tf32", [False, True])
def test_the_plain_mlx_peer_runs(tmp_path, tf32):
    meter = Meter()
    peers.mlx_stream(meter, Work(None, str(tmp_path), n_components=20, rows=100), tf32)
    assert 0 < meter["rank_update_s"] < meter["accumulate_s"]


def test_growth_jobs_come_in_pairs_and_run(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAM_MLX_CACHE", "")  # So that the jobs' own setting is undone.
    work, runs = Work(None, str(tmp_path), n_components=100, rows=100), {}
    inputs = [job for job in suites.inputs(work) if "photos" not in job.arguments["name"]]
    for job in [*suites.growth(work), *inputs]:
        meter = Meter()
        getattr(growth, job.function.partition(".")[2])(meter, job.work, **job.arguments)
        runs[job.name] = [meter]
    sizes = {row[0]: row[1] for row in report._pairs(runs)}
    assert (sizes["rows"], sizes["classes"], sizes["texts.csv"]) == (
        "40 to 400",
        "2 to 20",
        "4 to 40",
    )


def test_the_quality_tables(tmp_path, capsys):
    (x, y), (x_test, y_test) = made_up(240, 12, seed=1), made_up(240, 12, seed=2)
    np.savez(tmp_path / "blobs.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    quality.main([str(tmp_path / "blobs.npz"), "--components", "1000"])
    printed = capsys.readouterr().out
    assert all(f"blobs, {name}\n\n| " in printed for name in quality.TABLES)
    assert "nan" not in printed


def test_the_parts_of_a_block_lie_within_it(capsys):
    features, products, update, whole, _ = next(breakdown.blocks(600)).values()
    assert products < update < whole - features
    breakdown.main(["--components", "50", "--turns", "2"])
    assert capsys.readouterr().out.count("\n| ") == 10
