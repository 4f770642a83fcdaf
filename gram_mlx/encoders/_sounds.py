"""Decode a sound: a file, the bytes of one, or an array with its sample rate."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import chain
from numbers import Real
from typing import IO, Any, NamedTuple

import numpy as np

from gram_mlx._system.extras import install_advice, require
from gram_mlx.encoders._protocol import UnreadableError

EXTRA = "sounds"
SUFFIXES = frozenset(
    {
        *(".aac", ".aif", ".aifc", ".aiff", ".amr", ".caf", ".flac", ".m4a", ".mp3", ".oga"),
        *(".ogg", ".opus", ".wav", ".wma"),
    }
)
#: FFmpeg's names for the formats that libsndfile cannot read, or not with every codec. FFmpeg goes
#: by content, and some of its other formats are playlists, which would make it open other files.
_FFMPEG_FORMATS = "aac,aiff,amr,asf,caf,m4a"
MIN_RATE, MAX_RATE = 1_000, 768_000  # samples a second
MAX_CHANNELS = 64
#: A sound is refused if less than this share of its energy is low enough for the encoder.
LEAST_HEARD = 0.02
_DAMAGED = "damaged, or not a sound"
PLAYED_SECONDS, PLAYED_RATE = 30, 32_000
_SIGNATURE = re.compile(  # how a sound file starts. The last is MP3 or AAC, with no tags.
    rb"(?s)RIFF....WAVE|FORM....AIF[FC]|fLaC|OggS|caff|....ftyp(M4A |mp4[12]|isom|3gp)|#!AMR"
    rb"|0&\xb2u|ID3[\2-\4]|\xff[\xfb\xfa\xf3\xf2\xe3\xf1\xf9].{100}"
)

#: Mono float32 samples, and how many of them make a second.
Sound = tuple[np.ndarray, float]


class _OpenFile(NamedTuple):
    rate: int
    channels: int
    seconds: float
    #: The next so many samples, in mono. There are fewer at the end, and then none.
    read: Callable[[int], np.ndarray]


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
                return file.seconds
        samples, rate = _in_memory(source)
    except UnreadableError:
        return 0.0
    return len(samples) / rate


def resampled(sound: Sound, rate: int) -> np.ndarray:
    samples, own_rate = sound
    return samples if own_rate == rate else require("soxr", EXTRA).resample(samples, own_rate, rate)


def heard_pieces(source: Any, seconds: float, rate: int) -> Iterator[np.ndarray]:
    """``source`` in pieces at this rate. At the end it raises if nearly all was too high."""
    whole = heard = 0.0
    for samples, own_rate in read_windows(source, seconds):
        piece = resampled((samples, own_rate), rate)
        whole += _energy(samples) / own_rate
        heard += _energy(piece) / rate
        yield piece
    if heard < LEAST_HEARD * whole:
        reason = (
            f"nearly all of it is above {rate // 2000} kHz, where the encoder hears nothing. Slow "
            "such sounds down, by giving a lower sample rate, or bring your own encoder"
        )
        raise UnreadableError(_name(source), reason, may_be_intact=True)


def _energy(samples: np.ndarray) -> float:
    return float(samples.var(dtype=np.float64)) * len(samples) if len(samples) else 0.0


def playable(source: Any) -> bytes:
    """The start of a sound as MP3, which every browser plays."""
    with closing(read_windows(source, PLAYED_SECONDS)) as windows:
        samples = resampled(next(windows), PLAYED_RATE)
    with tempfile.TemporaryFile() as file:
        write = require("soundfile", EXTRA).write
        write(_descriptor(file), samples.clip(-1, 1), PLAYED_RATE, format="MP3")
        file.seek(0)
        return file.read()


def _file_windows(source: Any, seconds: float) -> Iterator[Sound]:
    with _opened(source) as file:
        while len(samples := file.read(max(1, round(seconds * file.rate)))):
            yield samples, file.rate


@contextmanager
def _opened(source: Any) -> Iterator[_OpenFile]:
    name = _name(source)
    try:
        with _on_disk(source) as raw, _decoder(raw, name) as file:
            _check_format(name, file.rate, file.channels)
            yield file
    except OSError as error:
        raise UnreadableError(name, error.strerror or str(error), may_be_intact=True) from error
    except require("soundfile", EXTRA).SoundFileError as error:
        raise UnreadableError(name, _DAMAGED) from error


@contextmanager
def _on_disk(source: Any) -> Iterator[IO[bytes]]:
    """Python opens the file, since libsndfile calls every such failure a "System error"."""
    with tempfile.TemporaryFile() if isinstance(source, bytes) else open(source, "rb") as file:
        if isinstance(source, bytes):
            file.write(source)
            file.seek(0)
        yield file


def _descriptor(file: IO[bytes]) -> int:
    """One for soundfile to close. A file object needs callbacks, which fail under conda on Macs."""
    return os.dup(file.fileno())


@contextmanager
def _decoder(raw: IO[bytes], name: object) -> Iterator[_OpenFile]:
    """libsndfile comes first: saved models hold its samples, and decoders differ a little."""
    soundfile = require("soundfile", EXTRA)
    try:
        file = soundfile.SoundFile(_descriptor(raw))
    except soundfile.SoundFileError:
        raw.seek(0)
        with _ffmpeg_decoder(raw, name) as other:
            yield other
        return
    with file:
        yield _OpenFile(
            file.samplerate,
            file.channels,
            file.frames / file.samplerate,
            lambda size: file.read(size, "float32", always_2d=True).mean(axis=1),
        )


@contextmanager
def _ffmpeg_decoder(raw: IO[bytes], name: object) -> Iterator[_OpenFile]:
    try:
        av = require("av", EXTRA)
    except ImportError as error:
        reason = f"damaged, or in a format that needs PyAV. {install_advice(EXTRA)}"
        raise UnreadableError(name, reason, may_be_intact=True) from error
    options = {"format_whitelist": _FFMPEG_FORMATS, "protocol_whitelist": "none"}
    try:
        with av.open(raw, "r", container_options=options, metadata_errors="ignore") as container:
            stream = next(iter(container.streams.audio), None)
            if stream is None or stream.codec_context is None:
                raise UnreadableError(name, _DAMAGED)
            # This one changes no rate. It gives float32 samples, with a row for each channel.
            to_floats = av.AudioResampler("fltp", rate=stream.rate)
            frames = chain.from_iterable(map(to_floats.resample, container.decode(stream)))
            waiting = [np.zeros(0, np.float32)]

            def read(size: int) -> np.ndarray:
                count = len(waiting[0])
                while count < size and (frame := next(frames, None)):
                    waiting.append(frame.to_ndarray().mean(axis=0))
                    count += frame.samples
                samples = np.concatenate(waiting)
                waiting[:] = [samples[size:]]
                return samples[:size]

            seconds = (container.duration or 0) / av.time_base
            yield _OpenFile(stream.rate, stream.channels, seconds, read)
    except (av.FFmpegError, OSError, ValueError) as error:  # A damaged file may ask for any seek.
        if isinstance(error, UnreadableError):
            raise
        raise UnreadableError(name, _DAMAGED) from error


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
