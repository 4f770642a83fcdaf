"""What works with no network, no PyTorch or no HEIC decoder, each in a process of its own."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from support import ROOT
from tiny_encoders import make_bert, make_dino

from gram_mlx import EncoderError
from gram_mlx._cli import main
from gram_mlx.encoders import ImageEncoder, TextEncoder
from gram_mlx.encoders._repository import Repository, _worth_fetching

COMMIT = "c" * 40
RUN = """
import sys
from importlib.machinery import PathFinder
class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, *more):
        return None if name in {absent!r} else super().find_spec(name, *more)
sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
def no_network(event, arguments):
    if event == "socket.connect" and not {may_connect}:
        sys.exit("tried the network")
sys.addaudithook(no_network)
from gram_mlx._cli import main
sys.exit(max(main(line.split()) for line in sys.argv[1:]))
"""


@pytest.fixture
def run(tmp_path):
    """Run commands with an empty cache of the hub, whose address is a port that refuses all."""
    Path("rows.csv").write_text("text,label\nmy card,card\nwill it rain,weather\n")
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{dead.getsockname()[1]}", "HF_HUB_CACHE": "hub"}
        settings = os.environ | hub | {"PYTHONPATH": str(ROOT), "no_proxy": "127.0.0.1"}

        def run(*lines, absent=(), may_connect=False, status=0):
            code = RUN.format(absent=absent, may_connect=may_connect)
            command = [sys.executable, "-c", code, *lines]
            done = subprocess.run(
                command, env=settings, capture_output=True, text=True, timeout=300
            )
            assert done.returncode == status, done.stderr
            return done.stdout + done.stderr

        yield run


def into_the_hubs_cache(folder, name):
    entry = Path("hub", f"models--ours--{name}")
    shutil.copytree(folder, entry / "snapshots" / COMMIT)
    (entry / "refs").mkdir()
    (entry / "refs" / "main").write_text(COMMIT)
    return entry / "snapshots" / COMMIT


@pytest.fixture
def photos(pictures):
    for name, picture in zip("abb", pictures, strict=True):
        Path("photos", name).mkdir(parents=True, exist_ok=True)
        picture.save(f"photos/{name}/{picture.width}.jpg")


def test_cached_encoders_need_no_network_and_no_pytorch(run, small_bert, small_dino, photos):
    into_the_hubs_cache(small_bert, "bert")
    into_the_hubs_cache(small_dino, "dino")
    said = run(
        "learn texts rows.csv --components 64 --encoder ours/bert",
        "learn pictures photos --components 64 --encoder ours/dino",
        absent=["torch", "transformers", "sentence_transformers", "mlx", "onnx"],
    )
    assert "Added 2 examples" in said
    assert "Added 3 examples" in said

    # Vectors in the embedding cache need none of the libraries, nor the encoder's files.
    shutil.rmtree("hub")
    heavy = ["onnxruntime", "mlx", "sklearn", "huggingface_hub", "tokenizers"]
    said = run("predict texts rows.csv", "predict pictures photos", absent=heavy)
    assert "rows.csv:3,weather" in said
    assert "photos/a/90.jpg,a" in said


@pytest.mark.slow
def test_the_libraries_loaders_need_no_network(transformers, run, tmp_path, photos):
    into_the_hubs_cache(make_bert(tmp_path / "relu", hidden_act="relu"), "relu")
    into_the_hubs_cache(make_dino(tmp_path / "dino", hidden_act="relu"), "dino")
    said = run(
        "learn texts rows.csv --components 64 --encoder ours/relu",
        "learn pictures photos --components 64 --encoder ours/dino",
    )
    assert "Added 2 examples" in said
    assert "Added 3 examples" in said
    assert "Loading" not in said


def test_what_is_not_cached_fails_without_retries(run, small_bert):
    # Without its modules.json, a model would load, and pool in another way.
    (into_the_hubs_cache(small_bert, "part") / "modules.json").unlink()
    lines = [f"learn m rows.csv --encoder ours/{name}" for name in ("none", "part")]
    said = run(*lines, may_connect=True, status=1)
    assert said.count("Check its name and the network") == 2
    assert "Retrying" not in said


def test_no_heic_decoder_stops_heic_files_only(run, small_dino, photos):
    shutil.copy(ROOT / "tests/fixtures/pictures/quarters.heic", "photos/a/IMG.HEIC")
    line = f"learn m photos --components 64 --encoder {small_dino}"
    said = run(line, absent=["pillow_heif", "torch"])
    assert "Added 3 examples" in said
    assert "Skipped 1 (HEIC needs pillow-heif" in said


def test_with_no_runtime_the_error_names_the_extra(run, small_bert):
    said = run(f"learn m rows.csv --encoder {small_bert}", absent=["onnxruntime", "mlx"], status=1)
    assert "[encoders]" in said


def test_models_of_a_folder_that_has_moved_still_merge(small_dino, photos, capsys):
    shutil.copytree(small_dino, "here")
    assert main(["learn", "a", "photos/a", "--components", "64", "--encoder", "here"]) == 0
    Path("here").rename("there")
    assert main(["learn", "b", "photos/b", "--components", "64", "--encoder", "there"]) == 0
    capsys.readouterr()
    assert main(["merge", "both", "a", "b", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["examples"] == 3


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (ImageEncoder, ["images", "facebook/dinov2-small", COMMIT, "srgb-224-bicubic-v1"]),
        (TextEncoder, ["text", "intfloat/e5-small-v2", COMMIT, "strip-nfc-v1"]),
    ],
)
def test_released_tags_stay_valid(kind, fields):
    tag = json.dumps(dict(zip(["kind", "name", "revision", "preprocessing"], fields, strict=True)))
    assert kind.from_tag(tag).tag == tag
    with pytest.raises(ValueError, match="not the tag of any"):
        kind.from_tag(tag.replace("-v1", "-v9"))


def test_a_download_leaves_out_code_and_second_copies_of_the_weights():
    wanted = {"config.json", "vocab.txt", "model.safetensors", "2_Dense/pytorch_model.bin"}
    wanted.add("chat_template.jinja")
    others = {"own.py", "pytorch_model.bin", "onnx/model.onnx", "openvino/openvino_model.bin"}
    assert _worth_fetching(wanted | others) == wanted


def test_a_gated_model_says_how_to_get_it(tmp_path, monkeypatch):
    import huggingface_hub as hub

    def refuse(*_, **__):
        raise hub.errors.GatedRepoError("401", response=MagicMock())

    listing = SimpleNamespace(siblings=[SimpleNamespace(rfilename="config.json")])
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(hub, "model_info", lambda *_, **__: listing)
    monkeypatch.setattr(hub, "hf_hub_download", refuse)
    with pytest.raises(EncoderError, match=r"licence at .*/ours/gated, and log in"):
        ImageEncoder("ours/gated")


def test_the_hub_is_asked_once_about_a_file_that_a_model_lacks(tmp_path, monkeypatch):
    import huggingface_hub as hub

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    name = "facebook/dinov2-small"
    assert Repository(name, None, "images").file("modules.json") is None
    monkeypatch.setattr(hub, "model_info", None)
    assert Repository(name, None, "images").file("modules.json") is None
