import numpy as np
import pytest
from tiny_encoders import WORDS, make_bert, make_dino, make_whisper


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    pytest.importorskip("huggingface_hub")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRAM_MLX_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def transformers(request):
    """For the comparisons with PyTorch, and for the models that only it runs."""
    if not request.config.getoption("--pytorch"):
        pytest.skip("needs PyTorch: pass --pytorch")
    import transformers

    return transformers


@pytest.fixture(params=["cpu", "mlx"])
def device(request):
    pytest.importorskip({"cpu": "onnxruntime", "mlx": "mlx.core"}[request.param])
    return request.param


@pytest.fixture(scope="session")
def scrambled(transformers):
    """Make a model in which every weight matters: new ones have zero biases and unit scales."""
    import torch

    def make(kind, config):
        torch.manual_seed(0)
        model = kind(config).eval()
        with torch.no_grad():
            for weight in model.parameters():
                weight += 0.2 * torch.randn_like(weight)
        return model

    return make


@pytest.fixture(scope="session")
def small_bert(tmp_path_factory):
    return make_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def small_dino(tmp_path_factory):
    return make_dino(tmp_path_factory.mktemp("dino"))


@pytest.fixture(scope="session")
def small_whisper(tmp_path_factory):
    pytest.importorskip("soundfile")
    return make_whisper(tmp_path_factory.mktemp("whisper"))


@pytest.fixture(scope="session")
def sentences():
    """Different texts of 1 to 8 words, all of which the small BERT knows."""
    random, words = np.random.default_rng(0), WORDS.split()[:13]
    return sorted({" ".join(random.choice(words, random.integers(1, 9))) for _ in range(700)})


@pytest.fixture(scope="session")
def pictures():
    pillow = pytest.importorskip("PIL.Image")
    blots = np.random.default_rng(0).integers(0, 256, (3, 5, 7, 3), np.uint8)
    return [pillow.fromarray(blot).resize((90 + 40 * at, 70)) for at, blot in enumerate(blots)]
