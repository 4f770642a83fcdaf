"""Files of every released format open whole, and the page on the format is enough to read one.

The fixtures are never made again. Each learned all rows of its X but the first.
"""

import hashlib
import json
import lzma
import pickle
import zlib
from pathlib import Path

import numpy as np
import oracle
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file
from support import blobs, small, small_blocks

import gram_mlx
from gram_mlx._engine.format.codec import VERSION

FIXTURES = Path(__file__).parents[1] / "fixtures"
# test_released_files.py has the records of v2-more, and test_formats_3_and_4.py those of v3 and v4.
FOLDERS = [FIXTURES / name for name in ("v1", "v1-panels", "v2")]
FILES = sorted(path for folder in FOLDERS for path in folder.iterdir() if path.suffix != ".json")
each_file = pytest.mark.parametrize("path", FILES, ids=lambda p: f"{p.parent.name}/{p.name}")


def scores_of(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def opened(path, folder, expected):
    """The larger fixtures are compressed."""
    content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    if ".pickle" in path.suffixes:
        return pickle.loads(content)
    (folder / "model").write_bytes(content)
    return getattr(gram_mlx, expected.get("class", "GramClassifier")).load(folder / "model")


def recorded(path):
    record = json.loads((path.parent / "expected.json").read_bytes())
    expected = record["models"][path.name.partition(".")[0]]
    return np.array(record["X"]), expected["y"], expected


def test_every_earlier_version_has_fixtures():
    versions = {path.parent.name.partition("-")[0] for path in FIXTURES.glob("v*/expected.json")}
    assert versions >= {f"v{n}" for n in range(1, VERSION)}


@each_file
def test_a_released_file_opens_with_its_digest_and_predictions(path, tmp_path):
    X, _, expected = recorded(path)
    model = opened(path, tmp_path, expected)
    assert model.get_params().items() >= expected["params"].items()
    assert model.digest() == expected["digest"]
    # Format 1 wrote 0.4 for a threshold that was never tuned.
    if expected["unsure_threshold"] == 0.4:
        expected["unsure_threshold"] = None
    assert model._model.settings.threshold == expected["unsure_threshold"]
    np.testing.assert_allclose(scores_of(model, X), expected["scores"], atol=1e-9)
    if "predicted" in expected:
        assert model.predict(X).tolist() == expected["predicted"]
    assert model._model.kept().ids.tolist() == expected.get("ids", [])


@pytest.mark.parametrize("path", [path for path in FILES if path.stem != "readout-only"])
def test_a_released_file_goes_on_like_a_model_of_today(path, tmp_path):
    X, y, expected = recorded(path)
    model = opened(path, tmp_path, expected)
    fresh = type(model)(**expected["params"]).fit(X[1:], y[1:])
    assert model.partial_fit(X[:1], y[:1]).digest() == fresh.partial_fit(X[:1], y[:1]).digest()
    model.save(tmp_path / "again")
    model = type(model).load(tmp_path / "again")
    np.testing.assert_allclose(model.coef_, fresh.coef_, atol=1e-8)
    if model.track_rows:
        assert model.forget(X[6:], y[6:]).digest() == fresh.forget(X[6:], y[6:]).digest()


@pytest.mark.parametrize("height", [100, 700])
def test_files_do_not_depend_on_the_panels_in_memory(height, tmp_path):
    path = FIXTURES / "v1-panels" / "three-panels.safetensors.xz"
    expected = recorded(path)[2]
    opened(path, tmp_path, expected).save(tmp_path / "usual")
    with small_blocks(panel_rows=height):
        model = opened(path, tmp_path, expected)
        assert model.digest() == expected["digest"]
        model.save(tmp_path / "other")
    assert (tmp_path / "other").read_bytes() == (tmp_path / "usual").read_bytes()


@pytest.mark.parametrize("scaling", ["l2", "standard"])
def test_a_reader_written_from_the_page(tmp_path, scaling):
    X, y = (part[3:] for part in blobs(3, 10, 3))
    model = small(520, scaling=scaling).fit(X, y)
    model.save(tmp_path / "model")

    envelope = json.loads(safe_open(tmp_path / "model", "numpy").metadata()["gram-mlx"])
    assert zlib.crc32(envelope["header"].encode()) == envelope["crc32"]
    header, arrays = json.loads(envelope["header"]), load_file(tmp_path / "model")
    assert header["checksums"] == {name: zlib.crc32(bytes(a)) for name, a in arrays.items()}
    assert json.loads(bytes(arrays["labels"])) == [0, 1, 2]

    scaler = (arrays["scaler_mean"], arrays["scaler_gain"]) if scaling == "standard" else None
    weights, gamma = arrays["weights"], header["settings"]["gamma"]
    z = oracle.integer_features(X, weights, arrays["phases"], arrays["table"], gamma, scaler)
    ridge = z * (np.sqrt(2 / 520) / 63) @ arrays["readout"][:-1] + arrays["readout"][-1]
    scores = ridge * (arrays["counts"].mean() / arrays["counts"]) ** header["balance"]
    np.testing.assert_allclose(scores, model.decision_function(X), atol=1e-11)

    gram = z.T @ z
    np.testing.assert_array_equal(arrays["gram.0"], gram[:512, :512])
    np.testing.assert_array_equal(arrays["gram.1"], gram[512:])
    np.testing.assert_array_equal(arrays["sums"][:, :-1], [z[y == k].sum(0) for k in range(3)])
    np.testing.assert_array_equal(arrays["total"], [*z.sum(axis=0), len(z)])
    assert json.loads(bytes(arrays["index"]))["groups"] == [[0, 7], [1, 10], [2, 10]]

    def row_hash(x):
        direction, step = oracle.quantise(x, weights, gamma, scaler)
        content = bytes(np.array(direction, "<i2")) + step.to_bytes(4, "little")
        return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little")

    hashes = [value for k in range(3) for value in sorted(map(row_hash, X[y == k]))]
    assert arrays["row_hashes"].tolist() == hashes
