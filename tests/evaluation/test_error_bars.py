"""A number's 90% interval, and `unsure` far from the examples."""

import csv
import pickle

import numpy as np
import pandas as pd
import pytest

from gram_mlx import GramRegressor, Learner
from gram_mlx._evaluation import sample

FAR = np.full((1, 3), 40.0)


def data(rows, seed=0):
    """Two targets in different units. The noise of the first grows along the second column."""
    random = np.random.default_rng(seed)
    X, noise = random.uniform(-1, 1, (rows, 3)), random.normal(size=(rows, 2))
    first = 1e6 + 3 * X[:, 0] + noise[:, 0] * 0.2 * np.exp(1.5 * X[:, 1])
    return X, np.c_[first, 1000 * X[:, 2] + 50 * noise[:, 1]]


def learned(X, y, **settings):
    learner = Learner(task="numbers", n_components=1000, scaling="standard", **settings)
    learner.learn(X, y)
    return learner


def intervals(learner, X):
    return np.array([each.interval for each in learner.predictions(X)])


@pytest.mark.parametrize(("sample_rows", "tune"), [(1500, True), (500, False)])
def test_they_hold_nine_in_ten_and_are_wider_where_errors_are(monkeypatch, sample_rows, tune):
    monkeypatch.setattr(sample, "MOST_ROWS", sample_rows)
    learner, (X, y) = learned(*data(700), tune=tune), data(3000, seed=1)
    low, high = np.moveaxis(intervals(learner, X), 2, 0)
    holds, is_noisy = (low <= y) & (y <= high), X[:, 1] > 0.5
    assert holds.mean(axis=0) == pytest.approx(0.9, abs=0.04)
    assert holds[is_noisy, 0].mean() == pytest.approx(0.9, abs=0.08)
    widths = (high - low)[:, 0]
    assert widths[is_noisy].mean() > 3 * widths[X[:, 1] < -0.5].mean()
    assert learner.evaluate(X, y).metrics["coverage"] == pytest.approx(holds.mean())


def test_a_row_far_from_all_examples_is_unsure_and_its_interval_is_that_of_the_labels():
    X, y = data(300)
    learner = learned(X, y[:, 1])
    assert np.mean([each.unsure for each in learner.predictions(data(1000, seed=1)[0])]) < 0.01
    (far,) = learner.predictions(FAR)
    assert far.unsure
    assert np.mean((far.interval[0] < y[:, 1]) & (y[:, 1] < far.interval[1])) > 0.6


def incomes(rows, seed=0):
    """Incomes of up to 15, a column with a very heavy tail, and one that is constant."""
    random = np.random.default_rng(seed)
    table = {"income": random.uniform(1, 15, rows), "rooms": 1 + random.pareto(1, rows)}
    table |= {"area": random.normal(size=rows), "year": np.full(rows, 2024 + seed)}
    price = 5 * table["area"] + table["income"] / 10 + random.normal(size=rows)
    return pd.DataFrame(table).assign(price=price)


def test_one_extreme_cell_makes_a_row_unsure_until_such_rows_are_learned(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    learner, new = Learner(task="numbers", n_components=500), incomes(2000, seed=1)
    learner.learn(incomes(300), "price")
    assert learner.predict_frame(new)["unsure"].mean() < 0.01
    odd, expected = (
        incomes(4).assign(area=0, rooms=2, income=[8, 20, 1000, -100]),
        [False, False, True, True],
    )
    learner.export(tmp_path / "small")
    with pytest.warns(UserWarning, match="vectors"):
        learner.export(tmp_path / "m.onnx")
    for each in learner, Learner.load(tmp_path / "small"):
        found = each.predict_frame(odd)
        assert found["unsure"].tolist() == expected
    widths = found["price_high"] - found["price_low"]
    assert widths[2] > 2 * widths[0]
    graph = runtime.InferenceSession(tmp_path / "m.onnx")
    assert graph.run(["unsure"], {"X": learner.vectors(odd)})[0].tolist() == expected

    learner.learn(incomes(100).assign(income=np.linspace(500, 1500, 100)), "price")
    assert not learner.predict_frame(odd)["unsure"][2]


def test_a_gap_makes_a_row_unsure_until_such_gaps_are_learned():
    learner, gaps = Learner(task="numbers", n_components=500), incomes(200, seed=1)
    learner.learn(incomes(300), "price")
    gaps = gaps.assign(income=np.nan)
    found = learner.predict_frame(gaps)
    assert found["unsure"].all()
    assert gaps["price"].between(found["price_low"], found["price_high"]).mean() > 0.85
    learner.learn(gaps[:100], "price")
    assert learner.predict_frame(gaps[100:])["unsure"].mean() < 0.1


def test_near_copies_do_not_narrow_them():
    random = np.random.default_rng(0)
    X = random.normal(size=(1200, 32))
    y, learner = X[:, 0] + random.normal(size=1200), Learner(task="numbers", n_components=2000)
    learner.learn(
        np.repeat(X[:200], 3, 0) + random.normal(0, 0.1, (600, 32)), np.repeat(y[:200], 3)
    )
    once = Learner(task="numbers", n_components=2000)
    once.learn(X[:200], y[:200])
    ours, expected = (
        each.evaluate(X[200:], y[200:]).metrics["coverage"] for each in (learner, once)
    )
    assert ours == pytest.approx(expected, abs=0.04)


def test_they_have_no_history_and_last_in_every_file(tmp_path):
    X, y = data(120)
    expected = intervals(learned(X, y, like=(like := learned(X, y))), X)
    learner = learned(X[:10:-1], y[:10:-1], like=like)
    learner.learn(FAR, [[1e30, 0]], ids=["slip"])
    assert np.ptp(intervals(learner, X[:1])) > 1e20
    learner.forget(ids=["slip"])
    assert np.ptp(intervals(learner, X[:1])[0, 0]) < 100
    learner.learn(X[:11], y[:11])
    learner.save(tmp_path / "full")
    learner.export(tmp_path / "small")
    copies = [Learner.load(tmp_path / name) for name in ("full", "small")]
    for each in (*copies, pickle.loads(pickle.dumps(learner))):
        np.testing.assert_allclose(intervals(each, X), expected, rtol=0, atol=1e-4)


def test_without_its_examples_a_model_has_them_until_it_changes(tmp_path):
    X, y = data(60)
    learner = learned(X[:59], y[:59])
    learner.drop_examples()
    np.testing.assert_array_equal(intervals(learner, X), intervals(learned(X[:59], y[:59]), X))
    learner.learn(X[59:], y[59:])
    learner.save(tmp_path / "m")
    for each in learner, Learner.load(tmp_path / "m"), learned(X[:9], y[:9]):
        (prediction,) = each.predictions(FAR)
        assert (prediction.interval, prediction.unsure) == (None, None)


def test_a_file_that_has_none_gets_them_from_its_examples(tmp_path):
    X, y = data(60)
    GramRegressor(1000, scaling="standard", keep_examples=True).fit(X, y).save(tmp_path / "m")
    expected = intervals(learned(X, y, tune=False), X)
    np.testing.assert_allclose(intervals(Learner.load(tmp_path / "m"), X), expected, atol=1e-4)


@pytest.mark.filterwarnings("error")
def test_constant_and_huge_targets():
    X, y = data(40)
    found = intervals(learned(X, np.c_[np.full(40, 7.0), y[:, 1] * 1e200]), X)
    np.testing.assert_allclose(found[:, 0], 7)
    np.testing.assert_allclose(found[:, 1] / 1e200, intervals(learned(X, y[:, 1]), X), rtol=1e-3)


def test_the_command_the_frame_and_onnx_give_the_same(cli):
    runtime = pytest.importorskip("onnxruntime")
    X, y = data(100)
    learner, X = learned(X, y), np.r_[X[:5], FAR].astype(np.float32)
    learner.save("m")
    np.savez("new.npz", x=X)
    expected, frame = intervals(learner, X), learner.predict_frame(X)
    rows = list(csv.DictReader(cli("predict m new.npz").out.splitlines()))
    assert list(rows[0]) == ["id", *frame.columns]
    assert [row["unsure"] for row in rows] == ["false"] * 5 + ["true"]
    assert [float(row["value_2_high"]) for row in rows] == pytest.approx(expected[:, 1, 1])
    np.testing.assert_array_equal(frame[["value_1_low", "value_1_high"]], expected[:, 0])
    cli("export m m.onnx")
    low, high, unsure = runtime.InferenceSession("m.onnx").run(["low", "high", "unsure"], {"X": X})
    np.testing.assert_allclose(high - low, expected[..., 1] - expected[..., 0], rtol=0.01)
    assert unsure.tolist() == frame["unsure"].tolist()
