"""The report, the CSV, the LaTeX table and the figures."""

import copy
import csv
import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from support import ROOT

from gram_mlx import experiment
from gram_mlx.experiment import _data, _report, _settings
from gram_mlx.experiment._record import Record
from gram_mlx.experiment._stream import Stream

#: The record of the `original` preset on CIFAR-100, as the first release wrote it.
RECORD = ROOT / "tests" / "fixtures" / "experiment-1.json"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    pytest.importorskip("matplotlib")
    folder = tmp_path_factory.mktemp("finished")
    x, y = make_blobs(44, n_features=40, centers=4, cluster_std=14, random_state=0)
    settings = {"n_components": 20, "seeds": 2, "tasks": [2, 1, 1], "progress": False}
    arrays = {"x": x, "y": y}
    return experiment.run(arrays, out=folder, baselines="all", figures="pdf", **settings), folder


def test_the_csv_holds_every_arms_matrix(finished):
    metrics, folder = finished
    rows = list(csv.DictReader((folder / "accuracy_matrix.csv").read_text().splitlines()))
    assert len(rows) == 6 * 2 * 3
    for row in rows:
        arm, step = metrics["seeds"][int(row["seed"])][row["arm"]], int(row["after_task"]) - 1
        cells = [row[f"task_{task}"] for task in (1, 2, 3)]
        assert [float(cell) for cell in cells if cell] == arm["accuracy_matrix"][step]
        assert float(row["classes_so_far"]) == arm["accuracy_after_task"][step]


def test_the_latex_table_gives_accuracy_time_and_bytes(finished):
    metrics, folder = finished
    text = (folder / "table.tex").read_text("ascii")
    rows = [line.removesuffix(r"\\").split("&") for line in text.splitlines() if "&" in line]
    cells = {row[0].strip(): [cell.strip() for cell in row[1:]] for row in rows}
    finals, seconds, sizes = (
        np.array([seed["slda"][key] for seed in metrics["seeds"]])
        for key in ("final_accuracy", "seconds", "bytes")
    )
    final, _, _, time, kept = cells["streaming LDA"]
    assert final == rf"{100 * finals.mean():.2f} $\pm$ {100 * finals.std(ddof=1):.2f}"
    assert float(time) == pytest.approx(seconds.mean(), rel=0.01)
    assert float(kept) == pytest.approx(sizes.mean() / 1e6, rel=0.01)
    assert cells["Head"][0] == r"Final (\%)"
    assert cells["logistic, all at once"][1:3] == ["--", "--"]


def test_users_text_stays_text(finished):
    metrics = copy.deepcopy(finished[0])
    metrics["data"]["name"] = "a_b%}\\input{x}\n\n$&#.npz"
    metrics["data"]["classes"] = ["<img src=x>|[a](b) *c* oak_tree"] * 4
    assert r"a\_b\%\}\textbackslash{}input\{x\} \$\&\#.npz" in _report.latex_table(Record(metrics))
    assert r"\<img src=x\>\|\[a\](b) \*c\* oak_tree" in _report.render(Record(metrics))


def test_the_report_names_the_arms_that_beat_us_and_no_others(finished):
    metrics = copy.deepcopy(finished[0])
    for seed in metrics["seeds"]:
        for arm in ("gram", "nearest_mean", "backprop", *_settings.BASELINES):
            seed[arm]["final_accuracy"] = {"acil": 0.75, "slda": 0.25}.get(arm, 0.5)
    report = " ".join(_report.render(Record(metrics)).split())
    assert "Ahead of the Gram learner at the end, in points: ACIL head by 25.00." in report
    assert "the heads only, on frozen features" in report


def test_redraw_needs_only_the_metrics(finished, tmp_path):
    metrics, folder = finished
    shutil.copy(folder / "metrics.json", tmp_path)
    assert experiment.redraw(tmp_path, figures="pdf, SVG") == metrics
    made = [path.name for path in folder.glob("[!.]*")]
    assert len(made) == 4 + 3
    for name in made:
        assert (tmp_path / name).read_bytes() == (folder / name).read_bytes()
    assert ElementTree.parse(tmp_path / "matrix.svg").getroot().tag.endswith("svg")
    assert (folder / "accuracy.pdf").read_bytes().startswith(b"%PDF")
    assert b"/Type3" not in (folder / "accuracy.pdf").read_bytes()


def test_a_record_of_the_first_release_still_redraws(tmp_path):
    pytest.importorskip("matplotlib")
    shutil.copy(RECORD, tmp_path / "metrics.json")
    assert "seconds" not in experiment.redraw(tmp_path)["seeds"][0]["gram"]
    assert "84.99 ± 0.06" in (tmp_path / "report.md").read_text("utf-8")
    assert r"84.99 $\pm$ 0.06" in (tmp_path / "table.tex").read_text()
    assert len(list(tmp_path.glob("*.png"))) == 3


def test_a_seed_draws_what_it_drew_in_the_first_release():
    y = np.repeat(np.arange(100), 2)
    data = _data.load({"x_train": y[:, None], "y_train": y, "x_test": y[:, None], "y_test": y})
    for seed in json.loads(RECORD.read_text())["seeds"]:
        stream = Stream(data, _settings.plan(data, n_components=1), seed["seed"])
        assert [task.tolist() for task in stream.tasks] == seed["tasks"]
        assert stream.orders == [order["order"] for order in seed["orders"]]
