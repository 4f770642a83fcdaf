"""Searching pictures by a phrase."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from cli.conftest import cli  # noqa: F401
from tiny_encoders import WORDS

from gram_mlx import Files, Learner

LAYERS = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
LAYERS |= {"intermediate_size": 16}
SQUARE = {"height": 32, "width": 32}


@pytest.fixture
def photos(pictures):
    Path("photos").mkdir()
    for at, picture in enumerate(pictures):
        picture.save(f"photos/{at}.png")


@pytest.mark.usefixtures("photos")
@pytest.mark.parametrize("family", ["Siglip", "CLIP"])
def test_a_phrase_ranks_pictures_as_the_model_does(transformers, scrambled, pictures, cli, family):  # noqa: F811
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split()]
    text = {"vocab_size": len(words), "max_position_embeddings": 8, "eos_token_id": 3}
    kind = getattr(transformers, f"{family}Model")
    vision = LAYERS | {"image_size": 32, "patch_size": 8}
    model = scrambled(kind, kind.config_class(text_config=LAYERS | text, vision_config=vision))
    processor = getattr(transformers, f"{family}ImageProcessorPil")(size=SQUARE, crop_size=SQUARE)
    tokenizer = transformers.BertTokenizer(
        {word: at for at, word in enumerate(words)},
        do_lower_case=False,
        model_input_names=["input_ids"],
    )
    for part in (model, processor, tokenizer):
        part.save_pretrained("towers")
    tokens = tokenizer(["sunny today"], padding="max_length", max_length=8, return_tensors="pt")
    both = model(**tokens, **processor(pictures, return_tensors="pt"))
    cosines = (both.image_embeds @ both.text_embeds[0]).detach().numpy()

    learner = Learner("towers", n_components=50)
    found = learner.find("photos", like="Sunny today")
    assert [Path(each.id).stem for each in found] == list(map(str, np.argsort(-cosines)))
    np.testing.assert_allclose([each.score for each in found], -np.sort(-cosines), atol=1e-5)
    assert learner.find("photos", like="photos/1.png")[0].score == pytest.approx(1)
    with pytest.raises(ValueError, match="Shorten it"):
        learner.find("photos", like="rain " * 7)

    learner.learn(pictures, ["a", "b", "a"])
    learner.save("m.gram")
    for model_and_flags in ("m.gram", "new.gram --encoder towers"):
        said = cli(f"find {model_and_flags} photos --like", "sunny today").out
        scores = [float(row["score"]) for row in csv.DictReader(io.StringIO(said))]
        np.testing.assert_allclose(scores, -np.sort(-cosines), atol=1e-5)


@pytest.mark.usefixtures("photos")
@pytest.mark.parametrize("like", ["a rose", ["rose"], Files("photos/0.png", literal=True)])
def test_an_encoder_with_no_text_tower_says_which_to_use(small_dino, like):
    with pytest.raises(ValueError, match="siglip2"):
        Learner(small_dino, n_components=50).find("photos", like=like)


def test_no_phrase_finds_sounds(small_whisper):
    with pytest.raises(ValueError, match="finds only texts, and pictures"):
        Learner(small_whisper, n_components=50).find([(np.ones(100), 8000)], like="a bark")


def test_among_texts_a_phrase_is_a_text(small_bert, cli):  # noqa: F811
    Path("pool.csv").write_text("text\nmy card is lost\nit is late. will it rain\n")
    said = cli(f"find m pool.csv --encoder {small_bert} --like", "it is late. will it rain").out
    assert "will it rain" in said.splitlines()[1]
