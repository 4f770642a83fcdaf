import io
import os
import pickle
import runpy
import tarfile
from pathlib import Path

import numpy as np
import pytest

from gram_mlx.encoders import ImageEncoder

make_features = runpy.run_path(str(Path(__file__).parents[2] / "scripts/make_features.py"))["main"]

NAMES = ["wolf", "../apple"]
PICTURES = np.random.default_rng(0).integers(0, 256, (6, 3, 32, 32), np.uint8)
LABELS = [1, 0, 1, 0, 1, 0]
SPLITS = {"train": slice(0, 4), "test": slice(4, 6)}


def python_version():
    files = {"meta": pickle.dumps({b"fine_label_names": [name.encode() for name in NAMES]}, 3)}
    for split, rows in SPLITS.items():
        batch = {b"data": PICTURES[rows].reshape(-1, 3072), b"fine_labels": LABELS[rows]}
        files[split] = pickle.dumps(batch, 3)
    return files


def binary_version():
    records = np.c_[[9] * 6, LABELS, PICTURES.reshape(6, -1)].astype(np.uint8)
    files = {f"{split}.bin": records[rows].tobytes() for split, rows in SPLITS.items()}
    return files | {"fine_label_names.txt": "\n".join(NAMES).encode() + b"\n"}


def pack(files):
    with tarfile.open("cifar.tar.gz", "w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(f"cifar-100/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


@pytest.fixture
def run(cli, tiny_dino):
    return lambda source: make_features([source, "--out", "f.npz", "--encoder", str(tiny_dino)])


@pytest.mark.parametrize("version", [python_version, binary_version])
def test_an_archive_becomes_features_grouped_by_class(run, tiny_dino, version):
    pack(version())
    assert run("cifar.tar.gz") == 0
    expected = ImageEncoder(tiny_dino).encode(PICTURES.transpose(0, 2, 3, 1))
    with np.load("f.npz") as arrays:
        np.testing.assert_array_equal(arrays["x_train"], expected[[1, 3, 0, 2]])
        np.testing.assert_array_equal(arrays["x_test"], expected[[5, 4]])
        assert arrays["y_train"].tolist() == [0, 0, 1, 1]
        assert arrays["y_test"].tolist() == [0, 1]
        assert arrays["classes"].tolist() == NAMES


def test_a_pickle_that_asks_to_run_code_is_refused(run, capsys):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    pack(python_version() | {"meta": pickle.dumps(MakesAFolder())})
    assert run("cifar.tar.gz") == 1
    assert "asks to run" in capsys.readouterr().err
    assert not Path("ran").exists()


def test_a_cut_off_download_is_reported(run, capsys):
    pack(binary_version())
    Path("cifar.tar.gz").write_bytes(Path("cifar.tar.gz").read_bytes()[:9000])
    assert run("cifar.tar.gz") == 1
    assert "not a whole CIFAR-100 archive" in capsys.readouterr().err


def test_a_folder_of_classes_is_split(run, photos):
    assert run("photos") == 0
    with np.load("f.npz") as arrays:
        assert arrays["y_train"].tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
        assert arrays["y_test"].tolist() == [0, 1, 2]
        assert len(np.unique(np.r_[arrays["x_train"], arrays["x_test"]], axis=0)) == 12
