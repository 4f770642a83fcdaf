"""How to read the inputs: what the user said, and what the model expects."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from gram_mlx._data.readers import CHOICES
from gram_mlx._data.tables import names
from gram_mlx._data.tables.schema import Schema

Kind = str  # "vectors", "rows", or the name of a kind of input that an encoder takes
LabelUse = Literal["required", "optional", "ignored"]
Split = Literal["train", "test"]  # which half to take of a file that has both
TaskName = Literal["classes", "tags", "numbers"]


@dataclass(frozen=True)
class Expected:
    """What the model, or the inputs before this one, took."""

    task: TaskName | None = None  # None if there is no model yet
    encoder: str | None = None  # its tag
    kind: str | None = None  # of its encoder
    width: int | None = None
    means: Any = None  # of its columns
    classes: Collection[str] = ()  # or tags
    target_names: Sequence[str] | None = None
    schema: Schema = field(default_factory=Schema)
    takes_vectors: bool = False  # so that a row of numbers is one vector, and no whole row
    is_open: bool = False  # True while `sync` or `rebuild` guesses the schema again

    @property
    def is_new(self) -> bool:
        """Whether a table may still decide what the model takes."""
        return self.is_open or not (self.kind or self.width or self.schema.roles)

    def reopened(self) -> "Expected":
        """What lets a model of whole rows guess their roles and fit their blocks again."""
        return replace(self, encoder=None, width=None, is_open=True)


@dataclass(frozen=True)
class Options:
    """The first fields are the flags of the same names. The Learner fills in the last four."""

    task: TaskName | None = None
    label: str | None = None
    label_file: str | None = None
    label_columns: Sequence[str] = ()
    text_column: Any = None  # a name, or a tuple of several
    use_columns: Sequence[str] = ()
    all_columns: bool = False
    roles: Mapping[str, str] = field(default_factory=dict)
    id_column: str | None = None
    ignore_columns: Sequence[str] = ()
    carry: Sequence[str] = ()
    sheet: str | None = None
    media_folder: Any = None
    literal: bool = False
    encoder: Any = None  # a name, or the encoder itself
    prefix: str | None = None
    cache: bool = True

    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    quotes: bool | None = None
    decimal: str | None = None
    tag_separator: str | None = None
    blank_tags: str | None = None
    class_level: int | None = None

    labels: LabelUse = "required"
    split: Split = "train"
    has_labels_beside: bool = False  # in a list beside a frame
    expected: Expected = field(default_factory=Expected)

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise ValueError(f"`{name}` is {getattr(self, name)!r}. Give one of {choices}.")
        for name in ("label_columns", "use_columns", "ignore_columns", "carry"):
            if isinstance(getattr(self, name), str):
                object.__setattr__(self, name, (getattr(self, name),))
        if isinstance(self.text_column, list | tuple):
            given = tuple(self.text_column)
            object.__setattr__(self, "text_column", given[0] if len(given) == 1 else given or None)
        try:
            object.__setattr__(self, "roles", dict(self.roles))
        except (TypeError, ValueError):
            raise ValueError('`roles` maps columns to roles, as {"zip": "category"} does') from None
        if self.media_folder is not None and not os.path.isdir(self.media_folder):
            raise ValueError(f"`media_folder` is {str(self.media_folder)!r}, which is no folder")

    @property
    def text_columns(self) -> tuple[str, ...]:
        return (self.text_column,) if isinstance(self.text_column, str) else self.text_column or ()

    @property
    def reads_labels(self) -> bool:
        return self.labels != "ignored" and self.label is None and not self.has_labels_beside

    @property
    def needs_labels(self) -> bool:
        return self.labels == "required" and self.reads_labels

    @property
    def is_predicting(self) -> bool:
        return self.labels == "ignored" and self.split == "test"

    @property
    def chosen_columns(self) -> list[str]:
        return [*self.text_columns, *self.use_columns]

    @property
    def names_columns(self) -> bool:
        return bool(self._given_names or self.all_columns)

    @property
    def label_names(self) -> Sequence[str]:
        """The label columns that the user names, or else those that the model remembers."""
        return self.label_columns or self.expected.schema.labels

    @cached_property
    def known_names(self) -> set[str]:
        """Cells that make a row the header. A number given as a column may be its place instead."""
        given = [*self._given_names, *self.label_names, *self.expected.schema.roles]
        plain = {names.plain(name) for name in given if not name.isdigit()}
        return names.LABELS | names.TAGS | names.TEXTS | plain

    @property
    def _given_names(self) -> list[str]:
        given = [*self.chosen_columns, *self.label_columns, *self.carry, *self.ignore_columns]
        return [*given, *self.roles, *filter(None, [self.id_column])]
