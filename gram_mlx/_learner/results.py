"""What the methods of `Learner` return."""

from dataclasses import asdict, dataclass, field
from typing import Any

from gram_mlx._data.embedding.rows import describe_columns
from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.model import Model
from gram_mlx._system.encoder_tag import Tag


@dataclass(frozen=True)
class Change:
    """What `learn`, `sync`, `correct` or `forget` did to a model, or would do.

    Attributes
    ----------
    added, removed : int
        Examples that came and went.
    moved : int
        Examples that stayed, under another label.
    already_known : int
        Examples of the input that the model held as they are.
    skipped : int
        Files and rows that could not be used. For `forget`, also those that the model lacked.
    examples : int
        How many the model holds afterwards.
    new_classes, removed_classes : list
        Classes, or tags, that got their first example or lost their last.
    edits : list of (id, label before, label after)
        Each example that changed, except in `learn`. None stands for absent or unknown.
    rescaled : bool
        Whether `sync` gave `scaling="standard"` new means and spreads.
    applied : bool
        False after a dry run, or if `confirm` declined.
    """

    added: int = 0
    removed: int = 0
    moved: int = 0
    already_known: int = 0
    skipped: int = 0
    examples: int = 0
    new_classes: list[Label] = field(default_factory=list)
    removed_classes: list[Label] = field(default_factory=list)
    edits: list[tuple[str | None, Any, Any]] = field(default_factory=list, repr=False)
    rescaled: bool = False
    applied: bool = True


@dataclass(frozen=True)
class Prediction:
    """All that a model says of one example.

    Attributes
    ----------
    id : str
        Its id, its path, `file:row`, or its position in the list.
    label
        As `Learner.predict` gives it.
    probability : float or None
    runner_up : label or None
    unsure : bool or None
        Whether it looks like none of the classes. These three are None for tags and numbers.
    top : list of (label, float)
        The likeliest classes with their probabilities, or tags with their scores, best first.
    columns : dict
        The cells of the input's row that were asked for.
    start, end : float or None
        For a sound, the part of it that this prediction is about, in seconds.
    """

    id: str
    label: Any
    probability: float | None = None
    runner_up: Label | None = None
    unsure: bool | None = None
    top: list[tuple[Label, float]] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    start: float | None = None
    end: float | None = None


@dataclass(frozen=True)
class Example:
    """An example that a model keeps.

    Attributes
    ----------
    id : str or None
    label
        In the form that `Learner.predict` gives.
    example : str, Path, dict or None
        With `keep_inputs`, its text, the path of its file, or its cells.
    key : str or None
        The hash of its content, in hexadecimal. A vector has none.
    """

    id: str | None
    label: Any
    example: Any
    key: str | None


@dataclass(frozen=True)
class Info:
    """What a model holds.

    Attributes
    ----------
    task : {"classes", "tags", "numbers"}
    examples, examples_kept : int
        How many it has learned, and how many of those it keeps.
    counts : dict
        Examples of each class or tag. Empty for numbers.
    settings : dict
        The keyword arguments that make a `Learner` like it.
    threshold : float or None
        The top score below which a class is unsure, or the score that a tag must reach.
    width : int
        The length of its vectors.
    feature_names, target_names : tuple or None
        The columns that it reads, and those that a regressor predicts, if they have names.
    readout_only : bool
        True for an export, which predicts but cannot learn.
    kind : str
        What it takes: "text", "images", "sounds", "rows", "table" (of numbers) or "vectors".
    keep_inputs : bool
        Whether it keeps its examples' texts, paths or cells.
    tuning : dict
        For each setting that can be tuned, whether it was "chosen", "given", or is the "default".
    columns : dict or None
        For each column that it remembers, its "role", and in whole rows its share of the "weight".
    """

    task: str
    examples: int
    examples_kept: int
    counts: dict[Label, int]
    settings: dict[str, Any]
    threshold: float | None
    width: int
    feature_names: tuple[str, ...] | None
    target_names: tuple[str, ...] | None
    readout_only: bool
    kind: str = "vectors"
    keep_inputs: bool = False
    tuning: dict[str, str] = field(default_factory=dict)
    columns: dict[str, dict[str, Any]] | None = None

    @classmethod
    def _of(cls, model: Model) -> "Info":
        tag = Tag.parse(model.settings.encoder)
        return cls(
            task=model.task.name,
            examples=model.rows(),
            examples_kept=len(model.index()),
            counts=model.class_counts(),
            settings=asdict(model.settings) | asdict(model.options),
            threshold=model.unsure_below if model.task.has_classes else None,
            width=model.feature_map.width,
            feature_names=model.feature_names,
            target_names=model.target_names,
            readout_only=model.readout_only,
            kind=tag.kind if tag else "table" if model.feature_names else "vectors",
            keep_inputs=model.keep_inputs,
            tuning=model.tuning.origins(model.task),
            columns=describe_columns(model.columns),
        )
