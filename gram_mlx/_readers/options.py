"""How to read the inputs: what the user said, and what the model expects."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["images", "text", "table", "vectors"]
LabelUse = Literal["required", "optional", "ignored"]
Split = Literal["train", "test"]  # which half to take of a file that has both
TaskName = Literal["classes", "tags", "numbers"]

CHOICES = {
    "task": ("classes", "tags", "numbers"),
    "decimal": ("point", "comma"),
    "blank_tags": ("none", "skip"),
}


@dataclass(frozen=True)
class Expected:
    """What the model, or the inputs before this one, took."""

    task: TaskName | None = None  # None if there is no model yet
    encoder: str | None = None  # its tag
    kind: str | None = None  # of its encoder
    width: int | None = None
    feature_names: Sequence[str] | None = None
    means: Any = None  # of its columns
    classes: Collection[str] = ()  # or tags
    target_names: Sequence[str] | None = None
    columns: dict[str, Any] | None = None  # how it reads a table


@dataclass(frozen=True)
class Options:
    """The first fields are the flags of the same names. The Learner fills in the last three."""

    task: TaskName | None = None
    label: str | None = None
    label_file: str | None = None
    label_columns: Sequence[str] = ()
    text_column: str | None = None
    use_columns: Sequence[str] = ()
    id_column: str | None = None
    ignore_columns: Sequence[str] = ()
    carry: Sequence[str] = ()
    sheet: str | None = None
    literal: bool = False
    encoder: Any = None  # a name, or the encoder itself
    cache: bool = True

    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    quotes: bool | None = None
    decimal: str | None = None
    fill_gaps: str | float | None = None
    tag_separator: str | None = None
    blank_tags: str | None = None
    class_level: int | None = None

    labels: LabelUse = "required"
    split: Split = "train"
    expected: Expected = field(default_factory=Expected)

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise ValueError(f"{name} is {getattr(self, name)!r}. Give one of {choices}.")
        for name in ("label_columns", "use_columns", "ignore_columns", "carry"):
            if isinstance(getattr(self, name), str):
                object.__setattr__(self, name, (getattr(self, name),))

    @property
    def reads_labels(self) -> bool:
        return self.labels != "ignored" and self.label is None

    @property
    def needs_labels(self) -> bool:
        return self.labels == "required" and self.label is None
