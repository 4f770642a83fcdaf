"""An export with its encoder answers as the Learner does, in Python and in Node."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, run_python
from tiny_encoders import make_bert

from gram_mlx import Learner
from gram_mlx._cli import main
from gram_mlx.encoders import TextEncoder

onnx = pytest.importorskip("onnx")
pytestmark = pytest.mark.filterwarnings("ignore:Some texts are largely", "ignore:.* cuts long")

ASKED = ["", " My CARD\tis lost? ", "query: rain", "-- café 👍", "rain " * 10, "rain " * 11]
ASKED += ["will it rain today " * 9 + "my card is late"]
#: Runs a script with neither gram-mlx nor PyTorch to be had.
ALONE = """
import runpy, sys
sys.modules.update(gram_mlx=None, torch=None, onnx=None)
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def node_modules(request, tmp_path_factory):
    """What the package.json of an export names. It is installed once for each kind."""
    if not request.config.getoption("--install"):
        pytest.skip("downloads Node's packages: pass --install")
    installed = {}

    def for_export(folder):
        if (wanted := Path(folder, "package.json").read_text()) not in installed:
            installed[wanted] = tmp_path_factory.mktemp("node")
            for name in ("package.json", ".npmrc"):
                shutil.copy(Path(folder, name), installed[wanted])
            run("npm", "install", cwd=installed[wanted])
        return installed[wanted] / "node_modules"

    return for_export


@pytest.fixture(params=["python", "node"])
def ask(request):
    modules = request.getfixturevalue("node_modules") if request.param == "node" else None

    def ask(folder, inputs):
        command = [sys.executable, "-c", ALONE, f"{folder}/predict.py"]
        if modules:
            if not Path(folder, "node_modules").exists():
                os.symlink(modules(folder), Path(folder, "node_modules"))
            command = ["node", f"{folder}/predict.mjs"]
        return [json.loads(line) for line in run(*command, *map(str, inputs)).splitlines()]

    return ask


def assert_same_classes(answers, learner, inputs, tolerance=0.01):
    expected = list(learner.predictions(inputs))
    assert [(type(each["label"]), each["label"], each["unsure"]) for each in answers] == [
        (type(each.label), each.label, each.unsure) for each in expected
    ]
    found = [max(each["probabilities"].values()) for each in answers]
    np.testing.assert_allclose(found, [each.probability for each in expected], atol=tolerance)


def learned(encoder, examples, labels, **settings):
    learner = Learner(encoder, n_components=300, **settings)
    learner.learn(examples, labels)
    return learner


@pytest.mark.parametrize("kind", ["pair", "first token", "cutting"])
def test_texts_of_any_length(ask, small_bert, tmp_path, sentences, kind):
    other = make_bert(tmp_path / "e5-small", "cls_token", normalise=False, width=32)
    encoder = {
        "pair": f"{small_bert}+{other}",
        "first token": other,
        "cutting": TextEncoder.from_tag(TextEncoder(small_bert).tag.replace("-whole", "")),
    }[kind]
    names = {
        "pair": ['"</b>', "007", "é"],
        "first token": [-3, 5, 8],
        "cutting": [False, True, True],
    }
    labels = [names[kind][("rain" in text) + ("card" in text)] for text in sentences]
    learner = learned(encoder, sentences, labels)
    learner.export("out", with_encoder=True)
    asked = ASKED + sentences[::60]
    assert_same_classes(ask("out", asked), learner, asked)


def test_unsure(ask, small_bert):
    learner = learned(small_bert, ["my card", "will it rain"], ["card", "rain"], gamma=20.0)
    learner.export("out", with_encoder=True)
    answers = ask("out", asked := ["my card", "where new sunny"])
    assert [each["unsure"] for each in answers] == [False, True]
    assert_same_classes(answers, learner, asked)


def test_tags_and_numbers(ask, small_bert, sentences):
    asked = sentences[::40]
    tags = [{"rain", "card"} & set(text.split()) for text in sentences]
    learner = learned(small_bert, sentences, tags, task="tags")
    learner.export("out", with_encoder=True)
    assert [each["label"] for each in ask("out", asked)] == list(map(list, learner.predict(asked)))
    sizes = np.array([[len(text), text.count("a")] for text in sentences], float)
    for targets in (sizes, sizes[:, 0]):
        learner = learned(small_bert, sentences, targets, task="numbers")
        learner.export("out", with_encoder=True)
        answers = ask("out", asked)
        found = [each["label"] for each in answers]
        np.testing.assert_allclose(found, learner.predict(asked), atol=0.1)
    intervals = [each.interval for each in learner.predictions(asked)]
    np.testing.assert_allclose([a["low"] + a["high"] for a in answers], intervals, atol=0.1)


def test_a_model_of_names_alone(ask, small_bert):
    learner = Learner(small_bert, n_components=300)
    learner.describe(["card", "rain"])
    learner.export("out", with_encoder=True)
    assert_same_classes(ask("out", ASKED), learner, ASKED)


def test_pictures_as_a_person_sees_them(ask, small_dino, pictures):
    from PIL import Image

    learner = learned(small_dino, pictures, ["a", "b", "c"])
    learner.export("out", with_encoder=True)
    turned = Image.Exif()
    turned[0x0112] = 6
    pictures[0].resize((700, 500)).save("large.png")
    pictures[1].rotate(90, expand=True).save("turned.jpg", exif=turned)
    clear = pictures[2].convert("RGBA")
    clear.paste((0, 0, 0, 0), (0, 0, 30, 70))
    clear.save("clear.png")
    Image.fromarray(np.asarray(pictures[0].convert("L")) * np.uint16(257)).save("deep.png")
    paths = [Path(name) for name in ("large.png", "turned.jpg", "clear.png", "deep.png")]
    assert_same_classes(ask("out", paths), learner, paths, tolerance=0.03)


def test_eight_bits_are_smaller_and_close(ask, small_bert, sentences, capsys):
    learner = learned(small_bert, sentences, ["rain" in text for text in sentences])
    learner.save("m")
    assert main(["export", "m", "whole", "--with-encoder"]) == 0
    assert main(["export", "m", "small", "--with-encoder", "--int8"]) == 0
    whole, small = (Path(name, "weights.bin").stat().st_size for name in ("whole", "small"))
    assert small < whole / 3
    found = [each["label"] for each in ask("small", sentences)]
    assert np.mean(np.equal(found, learner.predict(sentences))) > 0.95


@pytest.mark.slow
def test_the_default_pair_in_several_languages(ask):
    learner = learned(None, ["I lost my card", "Will it rain today?"], ["card", "weather"])
    learner.export("out", with_encoder=True)
    asked = ["Meine Karte ist weg", "明天会下雨吗？", "هل ستمطر غدا؟", "It snows… ½ 👍 " * 150]  # noqa: RUF001
    asked += ["ΚΑΙΡΟΣ ΧΕΙΜΩΝΑΣ", "\x1c\x85rain\x85"]  # JavaScript's own rules differ for these.
    assert_same_classes(ask("out", asked), learner, asked)


def test_it_is_valid_holds_no_example_and_replaces_only_its_own_files(small_bert):
    learner = Learner(small_bert, n_components=300, keep_inputs=True)
    learner.learn(["my card is lost", "will it rain"], ["a", "b"], ids=["ticket-1", "ticket-2"])
    learner.export("out", with_encoder=True)
    onnx.checker.check_model("out/model.onnx", full_check=True)
    content = b"".join(path.read_bytes() for path in Path("out").iterdir())
    assert b"card is lost" not in content
    assert b"ticket-1" not in content

    Path("out/notes.txt").write_text("mine")
    learner.export("out", with_encoder=True)
    assert Path("out/notes.txt").read_text() == "mine"
    Path("out/predict.py").write_text("mine")
    Path("other").mkdir()
    Path("other/model.onnx").write_text("mine")
    for name in ("out/predict.py", "other/model.onnx"):
        for target in (Path(name).parent, name):
            with pytest.raises(ValueError, match=r"Use another name|use another name|a folder"):
                learner.export(target, with_encoder=True)
        assert Path(name).read_text() == "mine"


def test_it_asks_for_the_releases_that_we_test_with(small_bert):
    learner = Learner(TextEncoder(small_bert), n_components=50)
    learner.describe(["card", "rain"])
    learner.export("out", with_encoder=True)
    wanted = Path("out/requirements.txt").read_text().split()
    assert len(wanted) == 2
    assert all(f'"{each}"' in (ROOT / "pyproject.toml").read_text() for each in wanted)


def test_an_export_that_fails_at_any_step_leaves_the_last_one(small_bert, monkeypatch):
    def contents():
        return {path.name: path.read_bytes() for path in Path("out").iterdir()}

    def replace(source, target, real=os.replace):
        real(source, target)
        seen.append(contents())
        if len(seen) == failing_step:
            raise KeyboardInterrupt

    texts = ["my card", "will it rain"]
    learned(f"{small_bert}+{small_bert}", texts, ["a", "b"]).export("out", with_encoder=True)
    old, learner = contents(), learned(small_bert, texts, ["c", "d"])
    learner.export("new", with_encoder=True)
    new = {path.name: path.read_bytes() for path in Path("new").iterdir()}
    monkeypatch.setattr(os, "replace", replace)
    for failing_step in range(1, len(old) + len(new) + 1):  # noqa: B007
        seen = []
        with pytest.raises(KeyboardInterrupt):
            learner.export("out", with_encoder=True)
        assert contents() == old
        # Whatever a kill could have left is one whole export, or has no graph to run.
        assert all(each in (old, new) or "model.onnx" not in each for each in seen)
    failing_step = None
    learner.export("out", with_encoder=True)
    assert contents() == new


def test_onnx_runtime_keeps_no_telemetry(ask, small_bert, tmp_path, monkeypatch):
    learner = learned(small_bert, ["my card", "will it rain"], ["a", "b"])
    learner.export("out", with_encoder=True)
    learner.save("m")
    ask("out", ["rain"])
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    ask("out", ["rain"])
    run_python("from gram_mlx import Learner; Learner.load('m').predict(['sunny'])")
    assert not list(home.rglob("*onnxruntime*"))


def test_other_models_are_told_what_to_use(small_whisper):
    noise = np.random.default_rng(0).normal(0, 0.1, (2, 8000))
    rows = [{"size": at * 7 % 11, "shop": "ab"[at % 2]} for at in range(20)]
    for learner, advice in [
        (learned(small_whisper, [(each, 8000) for each in noise], ["a", "b"]), "For sounds"),
        (learned(None, rows, ["a", "b"] * 10), "For whole rows"),
        (learned(None, np.eye(40), ["a", "b"] * 20), "head alone"),
    ]:
        with pytest.raises(ValueError, match=advice):
            learner.export("out", with_encoder=True)
    with pytest.raises(ValueError, match="with_encoder"):
        learner.export("out.onnx", int8=True)
    assert not list(Path().glob("out*"))
