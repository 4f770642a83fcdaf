"""The inputs of one call, opened and checked against the model before anything is encoded."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from gram_mlx._model import Model
from gram_mlx._readers import label_checks
from gram_mlx._readers.examples import Batch, Chunk, Source, joint_batches, listing, tidy
from gram_mlx._readers.label_space import LabelSpace, respellings
from gram_mlx._readers.listed import Listed, ListedSource
from gram_mlx._readers.opening import is_a_sentence, open_source
from gram_mlx._readers.options import Expected, Options
from gram_mlx._readers.survey import Description, survey
from gram_mlx._system.encoder_tag import Tag

Input = str | os.PathLike[str] | Listed


class CheckedInputs:
    """A refusal is a ValueError from the constructor, and a doubt is a warning."""

    def __init__(
        self,
        inputs: Sequence[Input],
        options: Options,
        like: "Model | CheckedInputs | None",
        note: Callable[[str], object],
    ):
        self.tag: str | None = None
        self.width: int | None = None
        self.feature_names: Sequence[str] | None = like.feature_names if like else None
        self.target_names: Sequence[str] | None = like.target_names if like else None
        self.task: Any = options.task or "classes"
        classes, means = [], None
        if isinstance(like, Model):
            self.tag, self.width = like.settings.encoder, like.feature_map.width
            if options.task not in (None, like.task.name):
                raise ValueError(
                    f"the model learns {like.task.name}, not {options.task}. Drop --task, or "
                    "start a new model."
                )
            self.task, scaler = like.task.name, like.feature_map.scaler
            classes, means = list(like.counts()), scaler and scaler.mean
        elif like:
            self.tag = like.tag
        self._classes = {str(label) for label in classes}
        tag = Tag.parse(self.tag)
        expected = Expected(
            tag and tag.kind,
            self.width,
            self.feature_names,
            means,
            self._classes,
            self.target_names,
        )
        label = options.label if options.labels != "ignored" else None
        self._is_task_said = options.task is not None
        self._options = replace(
            options, task=self.task, label=label and tidy(label), expected=expected
        )
        self._note = note
        self.sources: list[Source] = []
        self._open(inputs, is_new=like is None)
        types = {source.label_type for source in self.sources}
        self.label_type = types.pop() if len(types) == 1 else str
        self.space = LabelSpace(classes, self.label_type)
        self._surveys: dict[int, Description] = {}
        self._spellings: dict[str, str] = {}
        self._check()

    def batches(self) -> Iterator[tuple[Batch, list[Source]]]:
        """The examples as they were read, and the source of each."""
        for batch, owners in joint_batches(self.sources):
            yield replace(batch, labels=list(map(self._respell, batch.labels))), owners

    def describe(self) -> list[Description]:
        """How each input was read."""
        found = []
        for description in map(self._survey, self.sources):
            first = [row | {"label": self._respell(row["label"])} for row in description.first]
            classes = dict(self._respelt(description.classes))
            found.append(replace(description, first=first, classes=classes))
        return found

    def model_labels(self, chunk: Chunk) -> list[Any]:
        """The chunk's labels as the model's own values, new classes included."""
        if self.task == "numbers":
            return chunk.labels
        found = {}
        for label, name in zip(chunk.labels, chunk.ids, strict=True):
            if label not in found:
                texts = label if self.task == "tags" else (label,)
                own: list[Any] = list(map(self.space.convert, texts))
                if None in own:
                    raise ValueError(
                        f"{name} has the label {texts[own.index(None)]!r}, but the model's labels "
                        "are not text. Give any one of its classes a name with `gram-mlx "
                        "relabel`, and all become text."
                    )
                found[label] = tuple(sorted(set(own))) if self.task == "tags" else own[0]
        return [found[label] for label in chunk.labels]

    def _open(self, inputs: Sequence[Input], is_new: bool) -> None:
        options = self._options
        if options.literal or all(is_a_sentence(given, options) for given in inputs):
            if not all(str(text).strip() for text in inputs):
                raise ValueError("one of the texts is blank")
            inputs = [Listed(list(inputs), ids=list(inputs))]
        for given in inputs:
            source: Source
            if isinstance(given, Listed):
                source = ListedSource(given, options)
            else:
                source = open_source(os.fspath(given), options)
            if is_new and not self.sources:
                # A later table is read by the column names of the first, whatever its own order.
                self.feature_names, self.target_names = source.feature_names, source.target_names
                expected = replace(
                    options.expected,
                    feature_names=self.feature_names,
                    target_names=self.target_names,
                )
                options = replace(options, expected=expected)
            if source.notes:
                self._note(f"{source.path}: {'; '.join(source.notes)}")
            self._check_fit(source, alone=len(inputs) == 1)
            self.sources.append(source)

    def _check_fit(self, source: Source, alone: bool) -> None:
        options = self._options
        if options.label_file and not (alone and source.takes_label_file and not options.label):
            raise ValueError("--label-file goes with one file of vectors, and without --label")
        if options.carry and not source.carries:
            raise ValueError(f"--carry needs a table, not {source.path}")
        if source.kind in ("text", "images") and self.feature_names:
            raise ValueError("the model learned a table of numbers. Give it such a table.")
        given, own = list(source.target_names or ()), list(self.target_names or ())
        if given != own and sorted(given) == sorted(own):
            raise ValueError(f"name the targets in the model's order: {listing(own)}")

    def _check(self) -> None:
        """Read all that has labels or must be encoded, so that a fault in the last row is found."""
        options, counts, named = self._options, Counter[str](), Counter[str]()
        for source in self.sources:
            if options.labels != "ignored" or source.kind in ("text", "images"):
                classes = self._survey(source).classes
                counts.update(classes)
                named.update(classes if source.label_origin != "given" else ())
                self._spellings |= respellings(classes)
        shared = respellings({*self._spellings.values()})
        self._spellings = {
            # A model may have learned two spellings as two classes.
            label: label if label in self._classes else self.space.known_or(shared[spelt])
            for label, spelt in self._spellings.items()
        }
        if options.labels == "required" and options.split == "train" and self.task != "numbers":
            said = self.task if self._is_task_said or self.task == "tags" else None
            doubts = list(label_checks.doubts(self._respelt(named), self._classes, said))
            for doubt in (*doubts, *label_checks.lookalikes(self._respelt(counts), self._classes)):
                warnings.warn(doubt, stacklevel=2)

    def _survey(self, source: Source) -> Description:
        if id(source) not in self._surveys:
            self._surveys[id(source)] = survey(source)
            for doubt in list(source.doubts()):
                warnings.warn(doubt, stacklevel=2)
        return self._surveys[id(source)]

    def _respell(self, label: Any) -> Any:
        if self.task == "tags" and label:
            return tuple(sorted({self._spellings.get(tag, tag) for tag in label}))
        return self._spellings.get(label, label)

    def _respelt(self, counts: dict[str, int]) -> Counter[str]:
        joined = Counter[str]()
        for label, count in counts.items():
            joined[self._spellings.get(label, label)] += count
        return joined
