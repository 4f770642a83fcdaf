"""The sound encoder: Whisper's encoder, pooled over time."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np

from gram_mlx._system.errors import EncoderError
from gram_mlx.encoders import _networks
from gram_mlx.encoders._base import HubEncoder
from gram_mlx.encoders._protocol import UnreadableError
from gram_mlx.encoders._repository import Repository
from gram_mlx.encoders._runtime import Runner
from gram_mlx.encoders._sounds import heard_pieces, is_sound

#: The name in the tag for all that this module does to a sound. Other vectors need another name.
PREPROCESSING = "mono-16k-layers-by-loudness-v1"
RATE, FRAME, HOP = 16_000, 400, 160  # Whisper's: frames of 25 ms, one every 10 ms
PIECE_SECONDS = 10  # how much of a sound is in memory at a time
#: The network hears 1 s at a time, every 0.5 s. Its states depend much on their position, so in a
#: longer segment it would matter when a sound starts. These count the states, one in two frames.
SEGMENT, STRIDE = 50, 25
REFERENCE_SOUNDS = 32


class AudioEncoder(HubEncoder):
    """The frozen encoder of a Whisper model, and a scikit-learn transformer.

    A sound is mixed to mono and resampled to 16 kHz. Its vector joins the mean over time of each
    layer's states, in which loud moments count for more than quiet ones. It is standardised on
    fixed synthetic sounds, so it depends on no other example.

    Whisper was trained on speech, and hears nothing above 8 kHz, so it refuses a sound that is
    nearly all higher. For a special field, such as bats, pass an `Encoder` of your own.

    It needs the ``sounds`` extra.

    Parameters
    ----------
    name : str or path
        A Whisper model on the Hugging Face hub, or a folder that holds one.
    revision : str, optional
        A branch, tag or commit on the hub. By default the one in the hub's local cache, or else
        the newest.
    device : str, optional
        "mlx" for MLX's default device, or "cpu". By default MLX where it has a GPU, and else the
        CPU.

    Examples
    --------
    >>> AudioEncoder().encode(["bark.wav", (np.zeros(8000), 8000)]).shape
    (2, 1920)
    """

    _kind = _extra = "sounds"
    _example = (np.zeros(RATE), RATE)
    _preprocessings = re.compile(PREPROCESSING)

    def __init__(
        self,
        name: str | os.PathLike[str] = "openai/whisper-tiny",
        *,
        revision: str | None = None,
        device: str | None = None,
    ):
        super().__init__(name, revision, device)

    def encode(self, sounds: Iterable[Any]) -> np.ndarray:
        """The vectors of sounds. A recording of any length gives one.

        Parameters
        ----------
        sounds : iterable
            Paths, the bytes of files, or pairs ``(samples, sample rate)``.

        Returns
        -------
        ndarray of shape (n, width), float32
        """
        return self._encode_files(
            () if is_sound(sounds) else sounds, "sounds, such as ['a.wav'] or [(samples, rate)]"
        )

    def _encode_each(self, sounds: Iterable[Any]) -> Iterator[np.ndarray | UnreadableError]:
        model: PooledWhisper = self._network
        # Batches would be quicker for short sounds, but could change the last bits of a vector.
        for sound in sounds:
            try:
                yield model(heard_pieces(sound, PIECE_SECONDS, RATE))
            except UnreadableError as error:
                yield error

    def _preprocessing(self, files: Repository) -> str:
        if files.settings("config.json").get("model_type") != "whisper":
            raise EncoderError(
                f"cannot load the encoder {files.name}: it is no Whisper model. Name one, such as "
                "openai/whisper-base, or pass any other model as an Encoder of your own."
            )
        return PREPROCESSING

    def _load(self, files: Repository) -> "PooledWhisper":
        config, weights = files.settings("config.json"), files.file("model.safetensors")
        if not weights:
            raise ValueError("it has no model.safetensors")
        if (activation := config.get("activation_function", "gelu")) != "gelu":
            raise ValueError(f"its activation is {activation!r}, where Whisper's is 'gelu'")
        network = Runner(_networks.whisper(config, weights, 2 * SEGMENT), self.device)
        return PooledWhisper(network, config["num_mel_bins"])


class PooledWhisper:
    """The pieces of one sound, at 16 kHz, to its vector."""

    def __init__(self, network: Runner, bands: int):
        self._network, self._bands = network, bands
        # A few of Whisper's channels are large and much the same for every sound. Unless they
        # are standardised, they decide the direction of every vector.
        references = np.array([self._mean([sound]) for sound in reference_sounds()])
        self._centre, spread = references.mean(axis=0), references.std(axis=0)
        self._spread = spread.clip(np.median(spread) / 100)

    def __call__(self, pieces: Iterable[np.ndarray]) -> np.ndarray:
        return ((self._mean(pieces) - self._centre) / self._spread).astype(np.float32)

    def _mean(self, pieces: Iterable[np.ndarray]) -> np.ndarray:
        total: Any = 0.0
        weight = 0.0
        for samples in pieces:
            power = mel_power(samples, self._bands)
            last = len(power) // 2 - SEGMENT
            starts = np.array([*range(0, last, STRIDE), last])[:, None]
            places = starts + np.arange(SEGMENT)
            # Perceived loudness grows about as the fourth root of power. With these weights,
            # silence around a sound counts for little. Overlapping segments share a weight.
            loudness = power[2 * places].sum(axis=2) ** 0.25 / np.bincount(places.ravel())[places]
            segments = np.log10(power)[2 * starts + np.arange(2 * SEGMENT)] / 4 + 1
            states = self._network(list(segments.astype(np.float32)))
            total += np.einsum("st,stw->w", loudness, states)
            weight += loudness.sum()
        return total / weight


def mel_power(samples: np.ndarray, bands: int) -> np.ndarray:
    """Whisper's mel spectrogram (frames, bands), before the logarithm.

    Whisper pads every sound to 30 s. Padding to 1 s is enough here, and far quicker.
    """
    padded = np.pad(samples.astype(np.float64), (0, max(0, RATE - len(samples))))
    padded = np.pad(padded, FRAME // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, FRAME)[:-1:HOP]
    spectrum = np.abs(np.fft.rfft(frames * np.hanning(FRAME + 1)[:-1])) ** 2
    # The filters are sparse, which also keeps BLAS's threads from competing with the network's.
    power = spectrum @ _mel_filters(bands)
    return power.clip(max(1e-10, power.max() * 1e-8))


@cache
def _mel_filters(bands: int) -> Any:
    """Triangles of equal area on Slaney's mel scale, which is linear up to 1 kHz (15 mel)."""
    from scipy.sparse import csr_array

    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(FRAME, 1 / RATE)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return csr_array([np.interp(hertz, at, [0, 2 / (at[2] - at[0]), 0]) for at in corners]).T


def reference_sounds() -> Iterator[np.ndarray]:
    """Seconds of gliding tones and filtered noise in turn, steady or pulsed, loud or faint."""
    random = np.random.RandomState(0)  # Unlike Generator's, its stream will never change.
    time, hertz = np.arange(RATE) / RATE, np.fft.rfftfreq(RATE, 1 / RATE) + 20
    for at in range(REFERENCE_SOUNDS):
        if at % 2:
            octaves = np.log2(hertz / (100 * 60 ** random.uniform()))
            spectrum = np.fft.rfft(random.standard_normal(RATE)) * hertz ** -random.uniform()
            wave = np.fft.irfft(spectrum / (1 + (octaves * random.uniform(0, 2)) ** 2))
        else:
            pitch = 80 * 25 ** random.uniform() * 2 ** (random.uniform(-1, 1) * time)
            harmonics = np.arange(1, random.randint(2, 9))[:, None]
            wave = (np.sin(2 * np.pi * harmonics * pitch.cumsum() / RATE) / harmonics).sum(axis=0)
        envelope = np.exp(-(random.uniform(0, 4) ** 2) * (time * random.uniform(1, 6) % 1))
        hiss = random.standard_normal(RATE) * 10 ** random.uniform(-5, -2)
        yield (wave / np.abs(wave).max() * envelope + hiss) * 10 ** random.uniform(-2, 0)
