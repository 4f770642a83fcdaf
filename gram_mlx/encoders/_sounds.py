"""Decode a sound: a file, the bytes of one, or an array with its sample rate."""

import hashlib
import io
import os
import re
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from numbers import Real
from typing import Any

import numpy as np

from gram_mlx._system.extras import require
from gram_mlx.encoders._protocol import UnreadableError

EXTRA = "sounds"
#: libsndfile cannot read these. They count as sounds, so that each is skipped with advice.
UNSUPPORTED = (".aac", ".amr", ".m4a", ".wma")
SUFFIXES = frozenset(
    {".aif", ".aiff", ".caf", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".wav", *UNSUPPORTED}
)
CONVERT = (
    "M4A, AAC, AMR and WMA cannot be decoded. Convert it: `afconvert -f WAVE -d LEI16 in.m4a "
    "out.wav` on a Mac, or `ffmpeg -i in.m4a out.wav`"
)
MIN_RATE, MAX_RATE = 1_000, 768_000  # samples a second
MAX_CHANNELS = 64
PLAYED_SECONDS, PLAYED_RATE = 30, 32_000
_SIGNATURE = re.compile(  # how a sound file starts. The last is an MP3 without tags.
    rb"(?s)RIFF....WAVE|FORM....AIF[FC]|fLaC|OggS|caff|....ftypM4A |ID3[\2-\4]"
    rb"|\xff[\xfb\xfa\xf3\xf2\xe3].{100}"
)

#: Mono float32 samples, and how many of them make a second.
Sound = tuple[np.ndarray, float]


def is_sound(item: Any) -> bool:
    """Whether an item in memory is a sound: samples with a rate, or the bytes of a sound file."""
    if isinstance(item, bytes):
        return bool(_SIGNATURE.match(item))
    return _samples_and_rate(item) is not None


def hash_samples(item: Any) -> bytes:
    """The content hash of samples with a rate."""
    try:
        samples, rate = _in_memory(item)
    except UnreadableError:  # `read_windows` will say why
        return b"unreadable %d" % id(item)
    digest = hashlib.sha256(f"sound {float(rate)} ".encode())
    digest.update(np.ascontiguousarray(samples, "<f4").data)
    return digest.digest()


def read_windows(source: Any, seconds: float) -> Generator[Sound, None, None]:
    """``source`` in pieces of this length, but for the last. A file is never held whole."""
    count = 0
    for samples, rate in (_file_windows if _is_file(source) else _array_windows)(source, seconds):
        if not np.isfinite(samples).all():
            raise UnreadableError(_name(source), "has NaN or infinite samples")
        count += 1
        yield samples, rate
    if not count:
        raise UnreadableError(_name(source), "holds no samples")


def duration(source: Any) -> float:
    """In seconds, as a file's header gives it. Zero for what cannot be read."""
    try:
        if _is_file(source):
            with _opened(source) as file:
                return file.frames / file.samplerate
        samples, rate = _in_memory(source)
    except UnreadableError:
        return 0.0
    return len(samples) / rate


def resampled(sound: Sound, rate: int) -> np.ndarray:
    samples, own_rate = sound
    return samples if own_rate == rate else require("soxr", EXTRA).resample(samples, own_rate, rate)


def playable(source: Any) -> bytes:
    """The start of a sound as MP3, which every browser plays."""
    with closing(read_windows(source, PLAYED_SECONDS)) as windows:
        samples = resampled(next(windows), PLAYED_RATE)
    file = io.BytesIO()
    require("soundfile", EXTRA).write(file, samples.clip(-1, 1), PLAYED_RATE, format="MP3")
    return file.getvalue()


def _file_windows(source: Any, seconds: float) -> Iterator[Sound]:
    with _opened(source) as file:
        size = max(1, round(seconds * file.samplerate))
        while len(frames := file.read(size, "float32", always_2d=True)):
            yield frames.mean(axis=1), file.samplerate


@contextmanager
def _opened(source: Any) -> Iterator[Any]:
    soundfile, name = require("soundfile", EXTRA), _name(source)
    try:
        # Python opens the file, since libsndfile calls every such failure a "System error".
        with (
            io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as raw,
            soundfile.SoundFile(raw) as file,
        ):
            _check_format(name, file.samplerate, file.channels)
            yield file
    except OSError as error:
        raise UnreadableError(name, error.strerror or str(error), may_be_intact=True) from error
    except soundfile.SoundFileError as error:
        is_m4a = isinstance(source, bytes) and source[4:8] == b"ftyp"
        if is_m4a or str(name).lower().endswith(UNSUPPORTED):
            raise UnreadableError(name, CONVERT) from error
        raise UnreadableError(name, "damaged, or not a sound") from error


def _array_windows(source: Any, seconds: float) -> Iterator[Sound]:
    samples, rate = _in_memory(source)
    size = max(1, round(seconds * rate))
    return ((samples[at : at + size], rate) for at in range(0, len(samples), size))


def _samples_and_rate(item: Any) -> tuple[Any, Any] | None:
    """soundfile and librosa give (samples, rate), SciPy (rate, samples), Hugging Face a dict."""
    if isinstance(item, Mapping) and "array" in item and "sampling_rate" in item:
        return item["array"], item["sampling_rate"]
    if isinstance(item, tuple | list) and len(item) == 2:
        for samples, rate in (item, item[::-1]):
            if getattr(samples, "ndim", 0) > 0 and isinstance(rate, Real):
                return samples, rate
    return None


def _in_memory(item: Any) -> Sound:
    name, found = _name(item), _samples_and_rate(item)
    if found is None:
        raise UnreadableError(name, "a sound is a path, or a pair (samples, sample rate)")
    samples, rate = np.asarray(found[0]), found[1]
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fiu":
        raise UnreadableError(name, "samples must be numbers, in one or two dimensions")
    if not samples.size:
        raise UnreadableError(name, "holds no samples")
    if samples.dtype.kind != "f":
        # Integers span their type's range, as in a WAV file.
        limits = np.iinfo(samples.dtype)
        half = (limits.max - limits.min + 1) / 2
        samples = (samples - (limits.min + half)) / half
    samples = samples.astype(np.float32, copy=False)
    # Libraries differ on which axis holds the channels. It is the shorter one.
    _check_format(name, rate, min(samples.shape) if samples.ndim == 2 else 1)
    return samples.mean(axis=int(np.argmin(samples.shape))) if samples.ndim == 2 else samples, rate


def _check_format(name: object, rate: float, channels: int) -> None:
    if not (isinstance(rate, Real) and MIN_RATE <= rate <= MAX_RATE):
        raise UnreadableError(name, f"the sample rate must be {MIN_RATE:,} to {MAX_RATE:,} Hz")
    if channels > MAX_CHANNELS:
        raise UnreadableError(name, f"more than {MAX_CHANNELS} channels")


def _is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike | bytes)


def _name(source: Any) -> object:
    return source if isinstance(source, str | os.PathLike) else "a sound in memory"
