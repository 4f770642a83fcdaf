"""A picture is known by its content, in a file or in memory."""

import hashlib
from pathlib import Path

import numpy as np

from gram_mlx._data.embedding.embedder import encode_each
from gram_mlx._data.readers.examples import Examples
from gram_mlx.encoders import ImageEncoder
from gram_mlx.encoders._kinds import IMAGES

content_key = IMAGES.content_hash


def test_paths_and_images_go_through_embed(small_dino, pictures):
    from PIL import Image

    pictures[0].save("a.png")
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:200])
    items = ["a.png", Path("a.png"), pictures[0], np.array(pictures[0]), Image.open("a.png")]
    items += [Path("gone.png"), Path("cut.png"), Image.open("cut.png"), None]
    names, keys = [*map(str, range(len(items)))], list(map(content_key, items))
    examples = Examples(names, items, names, keys=keys)
    (done,) = encode_each(examples, ImageEncoder(small_dino))
    of_file = hashlib.sha256(Path("a.png").read_bytes()).digest()
    assert keys[:5] == [of_file] * 2 + [content_key(pictures[0])] * 3
    assert len(np.unique([done[key] for key in keys[:5]], axis=0)) == 1
    assert [done[key].may_be_intact for key in keys[5:]] == [True, False, False, False]


def test_all_that_changes_an_images_look_changes_its_key(pictures):
    images = [pictures[0].convert("P") for _ in range(5)]
    images[1].putpalette([7] * 768)
    images[2].info["transparency"] = 0
    images[3].info["icc_profile"] = b"another"
    images[4].getexif()[0x0112] = 6
    assert len({content_key(image) for image in images}) == 5
