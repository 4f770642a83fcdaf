"""The estimator's parameters, checked: those that the first batch freezes, and the rest."""

from dataclasses import asdict, dataclass, fields
from numbers import Integral
from typing import Any

import numpy as np

from gram_mlx._system.encoder_tag import same_encoder
from gram_mlx._system.limits import MAX_COMPONENTS

BACKENDS = ("auto", "mlx", "blas", "native")
_MAX_TAG_LENGTH = 10_000


@dataclass(frozen=True)
class Settings:
    """What the statistics depend on. Two models can merge only if these agree."""

    n_components: int = 10_000
    gamma: float = 0.5
    scaling: str = "l2"
    encoder: str | None = None
    track_rows: bool = True
    random_state: int = 0

    @classmethod
    def checked(
        cls,
        n_components: Any,
        gamma: Any,
        scaling: Any,
        encoder: Any,
        track_rows: Any,
        random_state: Any,
    ) -> "Settings":
        if not (encoder is None or (isinstance(encoder, str) and len(encoder) <= _MAX_TAG_LENGTH)):
            raise ValueError(
                f"encoder must be None or a name of at most {_MAX_TAG_LENGTH:,} characters, not "
                f"{encoder!r:.80}. It only tags the vectors: encode the data yourself."
            )
        return cls(
            _integer("n_components", n_components, 1, MAX_COMPONENTS),
            # Outside this range the rounding of angles or of cosines swamps the signal.
            number("gamma", gamma, 1e-3, 1e3),
            _choice("scaling", scaling, ("l2", "standard")),
            encoder,
            _choice("track_rows", track_rows, (True, False)),
            _integer("random_state", random_state, 0, 2**32 - 1),
        )

    def differences(self, other: "Settings") -> str:
        """The settings that differ, in words. Empty if none does."""
        if self == other:  # Every `partial_fit` asks, and this is much the quickest answer.
            return ""
        theirs = asdict(other)
        if same_encoder(self.encoder, other.encoder):
            theirs["encoder"] = self.encoder
        return "; ".join(
            f"{name} is {theirs[name]!r}, not {value!r}"
            for name, value in asdict(self).items()
            if value != theirs[name]
        )


@dataclass(frozen=True)
class Options:
    """What may change at any time, because the statistics do not depend on it."""

    alpha: float = 0.1
    balance: float = 0.5
    backend: str = "auto"
    keep_examples: bool = False

    @classmethod
    def checked(
        cls, alpha: Any, balance: Any, backend: Any, keep_examples: Any = False
    ) -> "Options":
        return cls(
            checked_alpha(alpha),
            number("balance", balance, 0, 1),
            _choice("backend", backend, BACKENDS),
            _choice("keep_examples", keep_examples, (True, False)),
        )


FROZEN = tuple(field.name for field in fields(Settings))
FREE = tuple(field.name for field in fields(Options))


def checked_alpha(alpha: Any) -> float:
    return number("alpha", alpha, 1e-100, 1e100)


def number(name: str, value: Any, low: float, high: float) -> float:
    plain = value.item() if isinstance(value, np.generic) else value
    if isinstance(plain, bool) or not isinstance(plain, int | float) or not low <= plain <= high:
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"`{name}` must be a whole number of 1 or more, not {value!r}.")
    return int(value)


def _integer(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be an integer from {low:,} to {high:,}, not {value!r}.")
    return int(value)


def _choice(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return choices[choices.index(value)]
