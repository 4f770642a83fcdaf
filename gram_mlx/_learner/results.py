"""What the methods of `Learner` return."""

from dataclasses import dataclass, field
from typing import Any

from gram_mlx._data.embedding import encoder_resolver
from gram_mlx._data.readers.examples import listing
from gram_mlx._data.tables.schema import Schema
from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.model import Model
from gram_mlx._evaluation.report import Report, Reportable, Section
from gram_mlx._system.encoder_tag import Tag
from gram_mlx._system.settings import FREE, FROZEN
from gram_mlx._system.wording import count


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
        Each example that changed, except those that `learn` or `merge` added. None is absent.
    ids : list of str
        For `learn`, the id of each given example, in order, if the model keeps its examples.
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
    ids: list[str] = field(default_factory=list, repr=False)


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
        These two are for classes.
    unsure : bool or None
        Whether it looks like none of the classes or, for numbers, is far from all the examples.
    interval : (low, high) or None
        For a number, the range that holds the true one 90% of the time; for several, a tuple of
        those. It and `unsure` need a model that keeps its examples, and has at least ten.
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
    interval: tuple[Any, ...] | None = None


@dataclass(frozen=True)
class Example:
    """An example that a model keeps.

    Attributes
    ----------
    id : str
        Yours, or one made from its content. `correct` and `forget` take it.
    label
        In the form that `Learner.predict` gives.
    example : str, Path, dict or None
        With `keep_inputs`, its text, the path of its file, or its cells.
    key : str or None
        The hash of its content, in hexadecimal. A vector has none.
    source : str or None
        Where it was read: a path, or a row such as `tickets.csv:5`.
    """

    id: str
    label: Any
    example: Any
    key: str | None
    source: str | None = None


@dataclass(frozen=True, eq=False)
class Suggestion:
    """An example that is worth labelling. `Learner.learn` takes it in place of the example.

    Attributes
    ----------
    id : str
        Its id, its path, `file:row`, or its position in the list.
    example
        The text, the picture, the sound, the dict of cells or the vector.
    guess
        What the model predicts for it now. None if it has learned nothing.
    random : bool
        Whether it was drawn at random, for the audit to estimate from, and not for being hard.
    columns : dict
        The cells of the input's row that were asked for.
    source : str or None
        Where it was read: a path, or a row such as `tickets.csv:5`.
    """

    id: str
    example: Any
    guess: Any
    random: bool = False
    columns: dict[str, str] = field(default_factory=dict)
    source: str | None = None
    #: False if `id` is only its place, which `learn` must not keep as an id.
    _has_own_id: bool = field(default=True, repr=False)


@dataclass(frozen=True, eq=False)
class Match:
    """An example that `Learner.find` found.

    Attributes
    ----------
    id : str
        Its id, its path, `file:row`, or its position in the list.
    score : float
        Its mean kernel with the examples that it is like, or its plain ridge score for the label.
    example
        The text, the picture, the sound, the dict of cells or the vector.
    columns : dict
        The cells of the input's row that were asked for.
    """

    id: str
    score: float
    example: Any
    columns: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class Info(Reportable):
    """What a model holds. Printing it gives what the command prints.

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
    descriptions : dict
        The texts that describe each class or tag that has any.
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
    descriptions: dict[Label, list[str]] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        """As in "20 examples in 2 classes"."""
        examples = count(self.examples, "example")
        if self.task == "classes":
            return f"{examples} in {count(len(self.counts), 'class')}"
        if self.task == "tags":
            return f"{examples} with {count(len(self.counts), 'tag')}"
        return f"{examples} of numbers to predict"

    def _report(self) -> Report:
        sections = []
        if self.counts:
            noun = "tag" if self.task == "tags" else "class"
            rows = [{noun: str(label), "examples": f"{n:,}"} for label, n in self.counts.items()]
            for row, label in zip(rows, self.counts if self.descriptions else (), strict=False):
                row["described as"] = "; ".join(self.descriptions.get(label, ()))
            title = self.task.capitalize()
            sections.append(Section("labels", title, rows, numbers=["examples"], prints_all=True))
        if self.kind == "rows" and self.columns:
            rows = [
                {"column": name, "role": each["role"], "weight": f"{each['weight']:.1%}"}
                for name, each in sorted(self.columns.items(), key=lambda pair: -pair[1]["weight"])
            ]
            sections.append(
                Section("columns", "Columns", rows, numbers=["weight"], prints_all=True)
            )
        return Report("Model", f"It holds {self.summary}.", self._facts(), sections=sections)

    def _facts(self) -> list[str]:
        if self.readout_only:
            kept = "readout only: it cannot learn"
        elif self.examples_kept:
            inputs = "inputs, " if self.keep_inputs else ""
            kept = f"the {inputs}vectors and ids of {self.examples_kept:,} of the examples"
        else:
            kept = "no example" if self.examples else "no example so far"
        settings = "components {n_components}, gamma {gamma:g}, scaling {scaling}"
        values = self.settings | {"threshold": self.threshold}
        tuned = [
            f"{name} {values[name]:.3g} ({origin})" if name in values else f"{name} ({origin})"
            for name, origin in self.tuning.items()
        ]
        names = self.feature_names or tuple(self.columns or ())
        return [
            f"Keeps: {kept}",
            f"Encoder: {encoder_resolver.describe(self.settings['encoder'])}",
            f"Columns: {listing(names)}" if names else f"Vectors: {self.width:,} numbers",
            *([f"Predicts: {listing(self.target_names)}"] if self.target_names else []),
            f"Settings: {settings.format(**self.settings)}",
            f"Tuning: {', '.join(tuned)}",
        ]

    @classmethod
    def _of(cls, model: Model) -> "Info":
        tag, descriptions = Tag.parse(model.settings.encoder), dict[Label, list[str]]()
        for label, text in model.described_as():
            descriptions.setdefault(label, []).append(text)
        return cls(
            task=model.task.name,
            examples=model.rows(),
            examples_kept=len(model.index()),
            counts=model.class_counts(),
            settings=model.settings.named(*FROZEN, *FREE),
            threshold=model.unsure_below if model.task.has_classes else None,
            width=model.feature_map.width,
            feature_names=model.feature_names,
            target_names=model.target_names,
            readout_only=model.readout_only,
            kind=tag.kind if tag else "table" if model.feature_names else "vectors",
            keep_inputs=model.settings.keep_inputs,
            tuning=_origins(model),
            columns=Schema.of(model.columns).describe(),
            descriptions=descriptions,
        )


def _origins(model: Model) -> dict[str, str]:
    """For each tunable setting that the model has: "given", "chosen" or "default"."""
    task, tuning = model.task, model.settings.tuning
    has = {"alpha": True, "balance": task.is_exclusive}
    has |= {"threshold": task.has_classes, "calibration": task.has_classes}
    otherwise = "chosen" if tuning.has_chosen else "default"
    return {name: "given" if name in tuning.given else otherwise for name in has if has[name]}
