"""Whether a model chooses its own settings, and which of them the user gave instead."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

TUNED = frozenset({"alpha", "balance", "threshold"})


@dataclass(frozen=True)
class Tuning:
    is_on: bool = False
    given: frozenset[str] = frozenset()
    #: Rows that have changed since the last choice.
    pending: int = 0

    def after(self, rows: int) -> "Tuning":
        return replace(self, pending=self.pending + rows) if self.is_on and rows else self

    def with_given(self, names: Iterable[str]) -> "Tuning":
        return replace(self, given=self.given | TUNED.intersection(names))

    def to_json(self) -> dict[str, Any]:
        return {"on": self.is_on, "given": sorted(self.given)}

    @classmethod
    def from_json(cls, saved: dict[str, Any] | None) -> "Tuning":
        """Files of formats 1 and 2 have none."""
        return cls() if saved is None else cls(bool(saved["on"])).with_given(saved["given"])
