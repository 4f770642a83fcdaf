"""Decoding sounds, and Whisper's encoder on both runtimes."""

import io
import os
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from gram_mlx import EncoderError
from gram_mlx.encoders import AudioEncoder
from gram_mlx.encoders._audio import mel_power, reference_sounds
from gram_mlx.encoders._kinds import IMAGES, SOUNDS, kind_of
from gram_mlx.encoders._sounds import duration, read_windows

soundfile = pytest.importorskip("soundfile")


def chirp(rate=16_000, seconds=1.0, hertz=400):
    time = np.arange(round(rate * seconds)) / rate
    return 0.4 * np.sin(2 * np.pi * hertz * time * (1 + time)) * np.sin(np.pi * time / seconds)


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.fixture(scope="module")
def encoder(small_whisper):
    return AudioEncoder(small_whisper, device="cpu")


@pytest.mark.parametrize("bands", [80, 128])
def test_the_spectrogram_is_whispers(transformers, bands):
    samples = chirp(seconds=1.23)
    extract = transformers.WhisperFeatureExtractor(feature_size=bands)
    theirs = extract(samples, sampling_rate=16_000, padding=False)["input_features"][0]
    np.testing.assert_allclose(np.log10(mel_power(samples, bands)) / 4 + 1, theirs.T, atol=1e-3)


def test_the_vector_pools_the_states_of_transformers(transformers, small_whisper, device):
    import torch

    # transformers insists on a position for every second frame, and a second has 100 frames.
    network = transformers.WhisperModel.from_pretrained(small_whisper).encoder
    network.config.max_source_positions = 50
    positions = network.embed_positions.weight[:50]
    network.embed_positions = torch.nn.Embedding.from_pretrained(positions)
    network.layer_norm = torch.nn.Identity()

    @torch.no_grad()
    def pooled(samples):
        power = mel_power(samples, 80)
        spectrogram = torch.tensor(np.log10(power.T[None]) / 4 + 1).float()
        first, *rest = network(spectrogram, output_hidden_states=True).hidden_states
        states = torch.cat([first - positions, *rest]).numpy()
        return np.average(states, axis=1, weights=power[::2].sum(axis=1) ** 0.25).ravel()

    references = np.array([pooled(sound) for sound in reference_sounds()])
    sounds = [chirp(), chirp(seconds=0.3, hertz=900), np.zeros(1)]
    expected = [
        (pooled(sound) - references.mean(axis=0)) / references.std(axis=0) for sound in sounds
    ]
    vectors = AudioEncoder(small_whisper, device=device).encode([(s, 16_000) for s in sounds])
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors, expected, atol=2e-3)


@pytest.fixture(scope="module")
def whisper():
    return AudioEncoder(device="cpu")


def test_the_default_encoder_gives_the_vectors_that_saved_models_hold(whisper):
    (vector,) = whisper.encode([(chirp(), 16_000)])
    assert vector.shape == (1920,)
    np.testing.assert_allclose(vector[100::400], [-0.938, -0.244, 0.908, 0.645, -1.405], atol=2e-3)


def test_it_hardly_matters_when_a_sound_starts(whisper):
    placed = [(400, 8_000), (400, 60_000), (1500, 8_000)]
    early, late, other = whisper.encode(
        [(np.pad(chirp(hertz=hertz), (at, 70_000 - at)), 16_000) for hertz, at in placed]
    )
    assert cosine(early, late) > 0.9 > cosine(early, other)


@pytest.mark.parametrize(
    ("name", "rate", "channels"),
    [("a.wav", 8_000, 1), ("a.flac", 96_000, 2), ("a.ogg", 22_050, 2), ("a.MP3", 44_100, 2)],
)
def test_any_format_rate_and_channels(encoder, name, rate, channels):
    soundfile.write(name, np.tile(chirp(rate)[:, None], channels), rate)
    path, data = Path(name), Path(name).read_bytes()
    assert kind_of(path) is kind_of(data) is SOUNDS
    assert SOUNDS.content_hash(path) == SOUNDS.content_hash(data)
    *same, clean = encoder.encode([name, path, data, soundfile.read(name), (chirp(), 16_000)])
    np.testing.assert_allclose(same, [same[0]] * 4, atol=1e-3)
    assert cosine(same[0], clean) > 0.98


def write_with_ffmpeg(name, format, codec, samples, rate):
    av = pytest.importorskip("av")
    with av.open(name, "w", format=format) as file:
        stream = file.add_stream(codec, rate=rate, layout="stereo", bit_rate=128_000)
        frame = av.AudioFrame.from_ndarray(np.tile(samples, (2, 1)).astype("f4"), "fltp", "stereo")
        frame.sample_rate, frame.pts = rate, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])


@pytest.mark.parametrize(
    ("name", "format", "codec"),
    [
        ("Memo é.M4A", "ipod", "aac"),
        ("lossless.m4a", "ipod", "alac"),
        ("android.m4a", "mp4", "aac"),
        ("misnamed.mp3", "ipod", "aac"),
        ("a.aac", "adts", "aac"),
        ("a.wma", "asf", "wmav2"),
        ("a.aifc", "aiff", "pcm_s16le"),
    ],
)
def test_the_formats_of_macs_and_phones(encoder, name, format, codec):
    write_with_ffmpeg(name, format, codec, chirp(44_100, seconds=2), 44_100)
    path, data = Path(name), Path(name).read_bytes()
    assert kind_of(path) is kind_of(data) is SOUNDS
    assert duration(path) == pytest.approx(2, abs=0.2)
    assert [len(samples) for samples, _ in read_windows(path, 0.75)][:-1] == [33_075] * 2
    from_path, from_bytes, clean = encoder.encode([path, data, (chirp(seconds=2), 16_000)])
    np.testing.assert_array_equal(from_path, from_bytes)
    assert cosine(from_path, clean) > 0.98
    assert SOUNDS.show(path).media_type == "audio/mpeg"


def test_a_playlist_is_no_sound(encoder):
    write_with_ffmpeg("other.m4a", "ipod", "aac", chirp(), 16_000)
    Path("list.m4a").write_text("ffconcat version 1.0\nfile other.m4a\n")
    with pytest.raises(ValueError, match="not a sound"):
        encoder.encode(["list.m4a"])


def test_sounds_need_no_callbacks_and_leave_no_file_open(encoder, monkeypatch):
    """Under conda on Apple silicon, libsndfile cannot call back into Python."""
    soundfile.write("a.wav", chirp(), 16_000)
    expected = encoder.encode(["a.wav"])
    monkeypatch.setattr(soundfile.SoundFile, "_init_virtual_io", None)
    open_files = len(os.listdir("/dev/fd"))
    np.testing.assert_array_equal(encoder.encode([Path("a.wav").read_bytes()]), expected)
    assert kind_of(SOUNDS.show(Path("a.wav")).data) is SOUNDS
    assert SOUNDS.show(b"RIFF\0\0\0\0WAVE") is None
    assert len(os.listdir("/dev/fd")) == open_files


def test_a_sound_that_is_too_high_to_hear_is_refused(encoder):
    hiss = 0.01 * np.random.default_rng(0).standard_normal(250_000)
    bat = chirp(250_000, hertz=22_000) + hiss + 0.1
    with pytest.raises(ValueError, match="above 8 kHz"):
        encoder.encode([(bat, 250_000)])
    slowed, beside_a_bird = (bat, 25_000), (bat + chirp(250_000) / 2, 250_000)
    assert len(encoder.encode([slowed, beside_a_bird, (hiss, 96_000), (0 * hiss, 250_000)])) == 4


def test_arrays_as_each_library_gives_them(encoder):
    stereo = np.stack([chirp(8000), chirp(8000, hertz=700)], axis=1)
    integers = np.round(stereo * 32768).astype(np.int16)
    stereo = integers / 32768
    forms = [
        (stereo, 8000),
        (stereo.T, 8000.0),
        (8000, integers),
        {"array": stereo.mean(axis=1), "sampling_rate": 8000},
    ]
    assert {kind_of(form) for form in forms} == {SOUNDS}
    assert len({SOUNDS.content_hash(form) for form in forms}) == 1
    assert SOUNDS.content_hash((stereo, 16_000)) != SOUNDS.content_hash((stereo, 8000))
    np.testing.assert_array_equal(encoder.encode(forms), encoder.encode(forms[:1] * 4))


@pytest.mark.parametrize(
    ("sound", "reason"),
    [
        ("absent.wav", "absent.wav: No such file"),
        ("damaged.wav", "damaged, or not a sound"),
        ("empty.wav", "holds no samples"),
        ("memo.m4a", "damaged, or not a sound"),
        (np.zeros(100), r"a pair \(samples, sample rate\)"),
        ((np.zeros(0), 8000), "holds no samples"),
        ((np.full(100, np.nan), 8000), "NaN"),
        ((np.zeros(100), 16), "sample rate must be"),
        ((np.zeros((100, 100)), 8000), "channels"),
    ],
)
def test_what_cannot_be_read_says_why(encoder, sound, reason):
    Path("damaged.wav").write_bytes(b"RIFF\0\0\0\0WAVE" + bytes(range(200)))
    Path("memo.m4a").write_bytes(b"\0\0\0\x1cftypM4A " + bytes(200))
    soundfile.write("empty.wav", np.zeros(0), 8000)
    with pytest.raises(ValueError, match=reason):
        encoder.encode([sound])
    assert SOUNDS.show(sound) is None


@pytest.mark.parametrize("sounds", ["a.wav", [], (np.zeros(100), 8000)])
def test_encode_takes_a_list(encoder, sounds):
    with pytest.raises(ValueError, match="a list of one or more sounds"):
        encoder.encode(sounds)


def test_a_long_file_is_read_in_flat_memory():
    soundfile.write("long.wav", np.zeros(8000 * 602, np.int16), 8000)
    tracemalloc.start()
    lengths = [len(samples) for samples, _ in read_windows("long.wav", 5)]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert lengths == [40_000] * 120 + [16_000]
    assert peak < Path("long.wav").stat().st_size / 5


def test_a_long_recording_is_the_mean_of_its_pieces(encoder):
    low, high = (np.tile(chirp(hertz=hertz), 10) for hertz in (200, 2000))
    *pieces, whole = encoder.encode([(s, 16_000) for s in (low, high, np.r_[low, high])])
    shares = np.linalg.lstsq(np.transpose(pieces), whole, rcond=None)[0]
    assert shares.sum() == pytest.approx(1, abs=1e-4)
    assert 0.3 < shares[0] < 0.7


def test_a_sound_is_played_and_a_picture_shown(pictures):
    data, media_type = SOUNDS.show((chirp(8000, seconds=2), 8000))
    assert media_type == "audio/mpeg"
    assert soundfile.info(io.BytesIO(data)).duration == pytest.approx(2, abs=0.1)
    for format in ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "PPM"):
        pictures[0].save(file := io.BytesIO(), format)
        assert kind_of(file.getvalue()) is IMAGES
        assert kind_of(IMAGES.show(file.getvalue()).data) is IMAGES
    assert kind_of(pickle.dumps("neither")) is None


def test_its_tag_and_its_pickle_bring_it_back(encoder):
    sounds = [(chirp(), 16_000)]
    for again in (AudioEncoder.from_tag(encoder.tag), pickle.loads(pickle.dumps(encoder))):
        np.testing.assert_array_equal(again.encode(sounds), encoder.encode(sounds))


def test_another_model_is_refused(small_bert):
    with pytest.raises(EncoderError, match="no Whisper model"):
        AudioEncoder(small_bert)
