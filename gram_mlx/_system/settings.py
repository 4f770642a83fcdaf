"""A model's settings, as one frozen record, and the checks of their values."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from gram_mlx._system.encoder_tag import same_encoder
from gram_mlx._system.limits import MAX_COMPONENTS
from gram_mlx._system.tuning import TUNED, Tuning

BACKENDS = ("auto", "mlx", "blas", "native")
#: The sums depend on these, so the first batch freezes them. Models merge only if they agree.
FROZEN = ("n_components", "gamma", "scaling", "encoder", "track_rows", "random_state")
#: The estimators' other parameters, which may change at any time.
FREE = ("alpha", "balance", "backend", "keep_examples")
_MAX_TAG_LENGTH = 10_000


@dataclass(frozen=True)
class Settings:
    """All that a model is, besides its feature map and its sums. `Model.configure` changes them."""

    n_components: int = 10_000
    gamma: float = 0.5
    scaling: str = "l2"
    encoder: str | None = None
    track_rows: bool = True
    random_state: int = 0

    alpha: float = 0.1
    balance: float = 0.5
    backend: str = "auto"
    keep_examples: bool = False
    #: Whether a kept example comes with its text, path or cells.
    keep_inputs: bool = False
    #: The score that a top class or a tag must reach. None leaves it to the default rule.
    threshold: float | None = None
    tuning: Tuning = field(default_factory=Tuning)

    feature_names: tuple[str, ...] | None = None
    target_names: tuple[str, ...] | None = None
    #: How the columns of a table become a vector, as JSON.
    columns: dict[str, Any] | None = None
    #: The type that the classes take whenever all of them can. None leaves it to the labels.
    label_type: type | None = None

    def updated(self, **values: Any) -> "Settings":
        """A copy with these values, which are checked. `tune` turns tuning on or off.

        An alpha, balance or threshold counts as given by the user, so that tuning leaves it alone,
        unless `tuning` is among the values and says otherwise.
        """
        values = {name: _CHECKS.get(name, _unchecked)(name, x) for name, x in values.items()}
        is_on = values.pop("tune", None)
        settings = replace(self, **values)
        if "tuning" not in values:
            settings = settings._with_given(TUNED.intersection(values), is_on, self.alpha)
        if not settings.keep_examples:
            tuning = replace(settings.tuning, is_on=False, pending=0)
            settings = replace(settings, keep_inputs=False, tuning=tuning)
        return settings

    def untuned(self) -> "Settings":
        """These settings for a model that starts afresh: only a given alpha or balance stays."""
        given = self.tuning.given - {"threshold"}
        defaults = {name: getattr(Settings, name) for name in TUNED - given}
        return replace(self, **defaults, tuning=Tuning(self.tuning.is_on, given))

    def named(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def differences(self, other: "Settings") -> str:
        """The frozen settings that differ, in words. Empty if none does."""
        ours, theirs = self.named(*FROZEN), other.named(*FROZEN)
        if ours != theirs and same_encoder(self.encoder, other.encoder):
            theirs["encoder"] = self.encoder
        return "; ".join(
            f"{name} is {theirs[name]!r}, not {value!r}"
            for name, value in ours.items()
            if value != theirs[name]
        )

    def _with_given(
        self, names: frozenset[str], is_on: bool | None, old_alpha: float
    ) -> "Settings":
        old, threshold = self.tuning, self.threshold
        tuning = replace(old, given=old.given | names, is_on=old.is_on if is_on is None else is_on)
        if "balance" in names:
            tuning = replace(tuning, rare_balance=None)
        # The other choices depend on alpha and balance. They are made again, or else dropped.
        if tuning.is_on and (names - {"threshold"} or not old.is_on):
            tuning = replace(tuning, classes=None).after(1)
        elif self.alpha != old_alpha:
            tuning = replace(tuning, calibration=None)
            threshold = threshold if "threshold" in tuning.given else None
        return replace(self, tuning=tuning, threshold=threshold)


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


def _choice(name: str, value: Any, choices: tuple[Any, ...] = (True, False)) -> Any:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return choices[choices.index(value)]


def _encoder_tag(name: str, value: Any) -> str | None:
    if not (value is None or (isinstance(value, str) and len(value) <= _MAX_TAG_LENGTH)):
        raise ValueError(
            f"{name} must be None or a name of at most {_MAX_TAG_LENGTH:,} characters, not "
            f"{value!r:.80}. It only tags the vectors: encode the data yourself."
        )
    return value


def _unchecked(name: str, value: Any) -> Any:
    return value


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "n_components": partial(_integer, low=1, high=MAX_COMPONENTS),
    # Outside this range the rounding of angles or of cosines swamps the signal.
    "gamma": partial(number, low=1e-3, high=1e3),
    "scaling": partial(_choice, choices=("l2", "standard")),
    "encoder": _encoder_tag,
    "random_state": partial(_integer, low=0, high=2**32 - 1),
    "alpha": partial(number, low=1e-100, high=1e100),
    "balance": partial(number, low=0, high=1),
    "backend": partial(_choice, choices=BACKENDS),
    **dict.fromkeys(("track_rows", "keep_examples", "keep_inputs", "tune"), _choice),
}
