"""`gram-mlx experiment`."""

import json
import sys

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from gram_mlx._cli import main

SMALL = ["--components", "64", "--seeds", "1", "--tasks", "2", "--figures="]


@pytest.fixture
def features(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = make_blobs(20, n_features=40, centers=4, random_state=0)
    np.savez("features.npz", x=x, y=np.array(["a|b", "$x_$", "c", "d"])[y])
    return str(tmp_path / "features.npz")


def test_the_report_goes_to_stdout_and_progress_to_stderr(features, tmp_path, capsys):
    assert main(["experiment", features, "--out", "a/b", *SMALL]) == 0
    printed = capsys.readouterr()
    assert printed.out == (tmp_path / "a/b/report.md").read_text("utf-8")
    assert "has no test set" in printed.err
    assert "seed 0 (1 of 1): joint fit\n" in printed.err
    assert "\r" not in printed.err


def test_json_prints_the_metrics_which_hold_no_path(features, tmp_path, capsys):
    arguments = ["experiment", features, "--out", "out", "--preset", "original", "--json", *SMALL]
    assert main(arguments) == 0
    printed = capsys.readouterr().out
    metrics = json.loads(printed)
    assert metrics == json.loads((tmp_path / "out/metrics.json").read_text("utf-8"))
    expected = {"scaling": "standard", "gamma": 0.5, "alpha": 10, "balance": 0, "n_components": 64}
    assert expected.items() <= metrics["settings"].items()
    assert tmp_path.name not in printed


def test_the_protocol_flags_reach_the_run(features, tmp_path, capsys):
    (tmp_path / "order.txt").write_text("d\nc\na|b\n$x_$\n")
    flags = "--tasks 2,1,1 --class-order order.txt --blurry 25 --orders 2 --baselines slda,acil"
    rest = "--backend blas --components 64 --seeds 1 --figures= --json"
    assert main(["experiment", features, "--out", "out", *flags.split(), *rest.split()]) == 0
    metrics = json.loads(capsys.readouterr().out)
    (seed,) = metrics["seeds"]
    names = [[metrics["data"]["classes"][code] for code in task] for task in seed["tasks"]]
    assert names == [["d", "c"], ["a|b"], ["$x_$"]]
    assert len(seed["orders"]) == 2
    assert {"slda", "acil", "ranpac", "logistic"} & seed.keys() == {"slda", "acil"}
    assert (metrics["settings"]["blurry"], metrics["environment"]["backend"]) == (25, "blas")


def test_without_matplotlib_the_run_succeeds_and_can_be_drawn_later(features, tmp_path, capsys):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib", None)
        patch.setitem(sys.modules, "matplotlib.figure", None)
        assert main(["experiment", features, "--out", "out", *SMALL, "--figures=png"]) == 0
    hint = capsys.readouterr().err
    assert "[plot]" in hint
    assert "gram-mlx experiment --redraw --out out" in hint
    assert not list(tmp_path.glob("out/*.png"))

    pytest.importorskip("matplotlib")
    assert main(["experiment", "--redraw", "--out", "out"]) == 0
    assert len(list(tmp_path.glob("out/*.png"))) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.npz", "--out", "out"], "there is no file missing.npz"),
        (["features.npz", "--out", "features.npz"], "cannot write the results"),
        (["features.npz", "--out", "features.npz/out"], "cannot write the results"),
        (["features.npz", "--out", "out", "--tasks", "10"], "at most 4 tasks"),
        (["features.npz", "--out", "out", "--redraw"], "takes no features"),
        (["features.npz", "--out", "out", "--tasks", "2,1"], "sizes that add up to 4"),
        (["features.npz", "--out", "out", "--class-order", "gone.txt"], "no class order file"),
        (["features.npz", "--out", "out", "--baselines", "icarl"], "no baseline 'icarl'"),
        (["features.npz", "--out", "out", "--figures", "eps"], "no figure format 'eps'"),
        (["--out", "out", "--redraw", "--baselines", "all"], "takes no features"),
        (["--out", "out", "--redraw"], "Name the folder that a run wrote to"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(features, tmp_path, capsys, arguments, message):
    assert main(["experiment", *arguments]) == 1
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert message in line
    assert printed.out == ""
    assert [path.name for path in tmp_path.iterdir()] == ["features.npz"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"experiment_format": 1', "is damaged"),
        ('{"loss": 0.1}', "not this experiment's"),
        ('{"experiment_format": 1}', "is incomplete"),
        ('{"experiment_format": 2}', "Upgrade"),
    ],
)
def test_redraw_refuses_other_files(tmp_path, capsys, content, message):
    (tmp_path / "metrics.json").write_text(content)
    assert main(["experiment", "--redraw", "--out", str(tmp_path)]) == 1
    assert message in capsys.readouterr().err
