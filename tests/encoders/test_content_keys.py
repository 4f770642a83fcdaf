"""A picture is known by its content, in a file or in memory."""

import hashlib
from pathlib import Path

import numpy as np

from gram_mlx._embedding.cache import Cache
from gram_mlx._embedding.embedding import content_key, embed
from gram_mlx._readers.examples import Batch, Skipped
from gram_mlx.encoders import ImageEncoder


def test_paths_and_images_go_through_embed(small_dino, pictures):
    from PIL import Image

    pictures[0].save("a.png")
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:200])
    items = ["a.png", Path("a.png"), pictures[0], np.array(pictures[0]), Image.open("a.png")]
    items += [Path("gone.png"), Path("cut.png"), Image.open("cut.png"), None]
    skipped, names = Skipped(), [*map(str, range(len(items)))]
    done = embed(
        Batch(names, items, names), ImageEncoder(small_dino), Cache(None, ""), skipped, int
    )
    of_file = hashlib.sha256(Path("a.png").read_bytes()).digest()
    assert done.keys == [of_file] * 2 + [content_key(pictures[0])] * 3
    assert (done.labels, len(np.unique(done.X, axis=0))) == (names[:5], 1)
    assert (skipped.counts.total(), skipped.unreachable) == (4, ["gone.png"])


def test_all_that_changes_an_images_look_changes_its_key(pictures):
    images = [pictures[0].convert("P") for _ in range(5)]
    images[1].putpalette([7] * 768)
    images[2].info["transparency"] = 0
    images[3].info["icc_profile"] = b"another"
    images[4].getexif()[0x0112] = 6
    assert len({content_key(image) for image in images}) == 5
