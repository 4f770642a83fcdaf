"""Long recordings, cut into windows for prediction."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from gram_mlx._data.readers.examples import Examples, chunks
from gram_mlx.encoders._kinds import SOUNDS, kind_of
from gram_mlx.encoders._protocol import UnreadableError
from gram_mlx.encoders._sounds import Sound, duration, read_windows

#: By default, a recording of more than LONG seconds is predicted in windows of WINDOW.
LONG, WINDOW = 30.0, 5.0
SHORTEST_WINDOW = 0.1
SECONDS_AT_A_TIME = 120

#: Takes an example that cannot be read, as its batch and its place there, and the reason.
Skip = Callable[[Examples, int, UnreadableError], None]


def in_windows(examples: Examples, window: float | None, skip: Skip) -> Iterator[Examples]:
    """`examples` in their order, with `spans`, and with each long sound as a run of windows."""
    if not any(are_sounds := [kind_of(item) is SOUNDS for item in examples.items]):
        yield examples  # A user's own encoder may take anything.
        return
    pairs = zip(examples.items, are_sounds, strict=True)
    lengths = [duration(item) if is_sound else 0.0 for item, is_sound in pairs]
    examples = replace(examples, spans=[(0.0, length) for length in lengths])
    longest, window = window or LONG, window or WINDOW
    for are_long, places in groupby(range(len(examples)), lambda at: lengths[at] > longest):
        if not are_long:
            yield examples.take(list(places))
            continue
        for at in places:
            try:
                windows = _timed(examples.items[at], window)
                for part in chunks(windows, max(1, int(SECONDS_AT_A_TIME / window))):
                    sounds, spans = map(list, zip(*part, strict=True))
                    yield replace(examples.take([at] * len(part)), items=sounds, spans=spans)
            except UnreadableError as error:
                skip(examples, at, error)


def _timed(source: Any, window: float) -> Iterator[tuple[Sound, tuple[float, float]]]:
    """Each window with its start and end. The last takes in a remainder of under half a window."""
    pieces, start = read_windows(source, window), 0
    samples, rate = next(pieces)
    for following, _ in pieces:
        if 2 * len(following) < len(samples):
            samples = np.concatenate([samples, following])
        else:
            yield (samples, rate), (start / rate, (start + len(samples)) / rate)
            samples, start = following, start + len(samples)
    yield (samples, rate), (start / rate, (start + len(samples)) / rate)
