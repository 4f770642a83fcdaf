import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gram_mlx import GramRegressor, GramTagger


@pytest.fixture
def points():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)).round(3), columns=["u", "v"])


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_tagger_goes_through_every_command(cli, points):
    tags = [["east"] * (u > 0) + ["north"] * (v > 0) for u, v in points.values.tolist()]
    table = points.assign(label=list(map(json.dumps, tags)))
    table.to_csv("all.csv", index=False)
    table[:40].to_csv("most.csv", index=False)
    table[40:].to_csv("rest.csv", index=False)
    assert (
        "60 examples with 2 tags"
        in cli("learn m all.csv --task tags --components 64 --no-tune --scaling l2").out
    )
    joint = GramTagger(64, scaling="l2").fit(points, tags)
    assert cli.digest("m") == joint.digest()
    assert "learns tags" in cli.error("learn m all.csv --task classes")

    predicted = rows_of(cli("predict m all.csv --top 1").out)
    assert list(predicted[0]) == ["id", "tags", "label_1", "score_1"]
    expected = [joint.classes_[row == 1].tolist() for row in joint.predict(points)]
    assert [json.loads(row["tags"]) for row in predicted] == expected
    cli("export m small")
    assert cli("predict small all.csv").out == cli("predict m all.csv").out

    assert cli.json("forget m rest.csv")["forgotten"] == 20
    cli("learn n rest.csv --like m")
    cli("merge m m n")
    assert cli.digest("m") == joint.digest()
    assert cli.json("sync m most.csv")["removed"] == 20
    cli("relabel m east right")
    assert "Dropped 'north'. m holds 40 examples with 1 tag." in cli("relabel m north --drop").out
    left = [["right"] * ("east" in row) for row in tags[:40]]
    assert cli.digest("m") == GramTagger(64, scaling="l2").fit(points[:40], left).digest()


def test_a_regressor_goes_through_every_command(cli, points):
    y = pd.DataFrame({"price": points.u * 100 - 7, "id": points.v + 0.5}).round(3)
    y = y.rename(columns={"id": "weight"})
    table = pd.concat([points, y], axis=1)
    table.to_csv("all.csv", index=False)
    table[40:].to_csv("rest.csv", index=False)
    targets = "--label-column price --label-column weight"
    cli(f"learn m all.csv --task numbers {targets} --components 64 --no-tune --scaling l2")
    joint = GramRegressor(64, scaling="l2").fit(points, y)
    assert cli.digest("m") == joint.digest()
    assert cli.json("info m")["target_names"] == ["price", "weight"]
    assert "'price', 'weight'" in cli("info m").out

    predicted = pd.read_csv(io.StringIO(cli("predict m all.csv").out))
    np.testing.assert_allclose(predicted[["price", "weight"]], joint.predict(points))
    cli("export m small")
    assert cli("predict small all.csv").out == cli("predict m all.csv").out

    assert cli.json("forget m rest.csv")["forgotten"] == 20
    cli("learn n rest.csv --like m")
    cli("merge m m n")
    assert cli.digest("m") == joint.digest()
    table.loc[0, "price"] = 1.25
    table.to_csv("all.csv", index=False)
    assert cli.json("sync m all.csv")["moved"] == 1
    assert "no classes" in cli.error("relabel m price cost")
    assert "no classes" in cli.error("forget m --label price")
    assert "--top" in cli.error("predict m all.csv --top 2")


def test_export_writes_onnx_and_replaces_only_an_export(cli, vectors):
    runtime = pytest.importorskip("onnxruntime")
    X, y = vectors("1.npz", ["a", "b"])
    cli("learn m 1.npz --components 64")
    cli("export m m.onnx")
    cli("export m m.onnx")
    (labels,) = runtime.InferenceSession("m.onnx").run(["label"], {"X": X.astype(np.float32)})
    assert labels.tolist() == y.tolist()
    Path("m").rename("model.onnx")
    assert "would be lost" in cli.error("export model.onnx model.onnx")
    assert "Only a tag" in cli.error("relabel model.onnx a --drop")
