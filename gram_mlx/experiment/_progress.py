"""Progress on stderr: a bar on a terminal, and a line a stage in a log."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


@dataclass(frozen=True)
class Progress:
    shown: bool
    prefix: str = ""

    def say(self, message: str) -> None:
        if self.shown:
            print(f"{self.prefix}{message}", file=sys.stderr, flush=True)

    def over(self, items: Sequence[Item], stage: str) -> Iterable[Item]:
        if self.shown and sys.stderr.isatty():
            return tqdm(items, desc=f"{self.prefix}{stage}", unit="step", leave=False)
        self.say(stage)
        return items
