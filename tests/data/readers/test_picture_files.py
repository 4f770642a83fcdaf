import io
import os
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, run_python

from gram_mlx._data.readers.inputs import open_source
from gram_mlx._data.readers.options import Options
from gram_mlx.encoders._pictures import MAX_PIXELS, read_picture, thumbnail
from gram_mlx.encoders._protocol import UnreadableError

Image = pytest.importorskip("PIL.Image")
pytest.importorskip("pillow_heif")

COLOURS = np.array([[(200, 30, 30), (30, 200, 30)], [(30, 30, 200), (128, 128, 128)]], np.uint8)
QUARTERS = Image.fromarray(COLOURS).resize((96, 64), Image.Resampling.NEAREST)


def seen(path):
    """The colour at the centre of each quarter."""
    return read_picture(path, 32)[8::16, 8::16].astype(int)


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.JPG", "RGB"), ("a.jpg", "CMYK"), ("a.png", "RGBA"), ("a.webp", "RGB"), ("a.tif", "CMYK")],
)
def test_colour_formats(tmp_path, name, mode):
    QUARTERS.convert(mode).save(tmp_path / name, quality=95)
    np.testing.assert_allclose(seen(tmp_path / name), COLOURS, atol=6)


def test_a_heic_stored_on_its_side_is_upright():
    heic = ROOT / "tests/fixtures/pictures/quarters.heic"
    np.testing.assert_allclose(seen(heic), COLOURS, atol=6)


def test_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    QUARTERS.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.jpg", exif=exif, quality=95)
    np.testing.assert_allclose(seen(tmp_path / "a.jpg"), COLOURS, atol=6)


@pytest.mark.parametrize(
    ("name", "scale", "dtype"),
    [("a.png", 1, "u1"), ("a.png", 257, "u2"), ("a.tif", 257, ">u2"), ("a.tif", 1 / 255, "f4")],
)
def test_grey_at_every_depth(tmp_path, name, scale, dtype):
    grey = np.asarray(QUARTERS)[..., 0].astype(float)
    Image.fromarray((grey * scale).astype(dtype)).save(tmp_path / name)
    np.testing.assert_array_equal(seen(tmp_path / name), COLOURS[..., [0, 0, 0]])


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_shows_white(tmp_path, mode):
    options = {"transparency": 0} if mode == "P" else {}
    Image.new(mode, (8, 8), 0).save(tmp_path / "a.png", **options)
    assert (seen(tmp_path / "a.png") == 255).all()


def test_a_colour_profile_is_applied_and_a_broken_one_is_not(tmp_path):
    from PIL import ImageCms

    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_for_blue = (
        srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    )
    QUARTERS.save(tmp_path / "a.png", icc_profile=red_for_blue)
    np.testing.assert_allclose(seen(tmp_path / "a.png"), COLOURS[..., ::-1], atol=2)
    QUARTERS.save(tmp_path / "a.png", icc_profile=b"broken")
    np.testing.assert_array_equal(seen(tmp_path / "a.png"), COLOURS)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.heic"])
def test_a_cut_off_picture_is_unreadable(tmp_path, name):
    if name == "a.heic":
        whole = (ROOT / "tests/fixtures/pictures/quarters.heic").read_bytes()
    else:
        QUARTERS.save(tmp_path / name)
        whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[:-60])
    with pytest.raises(UnreadableError, match="damaged"):
        seen(tmp_path / name)


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("height", [MAX_PIXELS // 10_000 + 1, 1_000_000])
def test_too_many_pixels_are_refused_before_decoding(tmp_path, height):
    (tmp_path / "a.pgm").write_bytes(b"P5 10000 %d 255 " % height)
    with pytest.raises(UnreadableError, match="more than 160,000,000 pixels"):
        seen(tmp_path / "a.pgm")


def listed(folder, names, path=".", **options):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    source = open_source(str(folder / path), Options(**options))
    pairs = [pair for b in source.batches() for pair in zip(b.items, b.labels, strict=True)]
    return {Path(file).name: label for file, label in pairs}, source.skipped.counts


def test_clutter_is_skipped_and_counted(tmp_path):
    names = ["cat/1.JPG", "cat/2024/2.HEIC", "007/3.png", "cover.jpg", "LICENSE", "cat/4.MOV"]
    (tmp_path / "007").mkdir()
    os.symlink(tmp_path, tmp_path / "007" / "loop")
    found, skipped = listed(tmp_path, [*names, ".DS_Store", "cat/._1.JPG", "__MACOSX/cat/1.JPG"])
    assert found == {"1.JPG": "cat", "2.HEIC": "cat", "3.png": "007"}
    assert skipped == {
        "hidden": 3,
        "not a picture": 2,
        "in no class folder": 1,
        "a link back to its own folder": 1,
    }


def test_two_spellings_of_an_accent_are_one_class(tmp_path):
    names = [f"{unicodedata.normalize(form, 'rosé')}/{form}.jpg" for form in ("NFC", "NFD")]
    assert listed(tmp_path, names)[0] == {"NFC.jpg": "rosé", "NFD.jpg": "rosé"}


def test_loose_pictures_take_the_given_label_or_their_folders_name(tmp_path):
    assert listed(tmp_path, ["cat/1.jpg"], "cat")[0] == {"1.jpg": "cat"}
    assert listed(tmp_path, [], "cat", label="dog")[0] == {"1.jpg": "dog"}
    with pytest.raises(ValueError, match="`label`"):
        listed(tmp_path, [], "cat/1.jpg")


def test_train_and_test_are_not_taken_for_classes(tmp_path):
    with pytest.raises(ValueError, match="not classes"):
        listed(tmp_path, ["train/cat/1.jpg", "test/cat/2.jpg"])


def test_a_large_transparent_picture_is_what_compositing_it_whole_gives():
    blots = np.random.default_rng(0).integers(0, 256, (40, 40, 4), np.uint8)
    picture = Image.fromarray(blots).resize((2100, 2100), Image.Resampling.NEAREST)
    whole = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
    expected = whole.resize((224, 224), Image.Resampling.BICUBIC)
    np.testing.assert_array_equal(read_picture(picture, 224), expected)


PEAK = """
    import re
    from pathlib import Path
    from gram_mlx.encoders._pictures import read_picture, thumbnail

    def peak():
        return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

    thumbnail("small.png")
    before = peak()
    read_picture("large.png", 224), thumbnail("large.png")
    print(peak() - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_large_transparent_picture_is_held_only_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, side in (("small.png", 8), ("large.png", 7000)):
        Image.new("RGBA", (side, side), (255, 0, 0, 128)).save(name, compress_level=1)
    assert int(run_python(PEAK)) < 1.7 * 4 * 7000**2


def test_twelve_bits_in_sixteen_can_be_seen(tmp_path):
    ramp = np.tile(np.linspace(0, 4095, 400), (200, 1)).astype(np.uint16)
    Image.fromarray(ramp).save(tmp_path / "a.png")
    shown = np.asarray(Image.open(io.BytesIO(thumbnail(tmp_path / "a.png"))))
    assert shown.shape == (96, 192, 3)
    np.testing.assert_allclose(shown[0, :, 0], np.linspace(0, 255, 192), atol=4)
