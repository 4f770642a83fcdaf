"""The inputs of one call: opened, checked before anything is encoded, and streamed as Examples."""

import logging
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gram_mlx._readers import label_checks
from gram_mlx._readers.examples import Examples, Skipped, Source, joint_batches, listing, tidy
from gram_mlx._readers.labels import Speller
from gram_mlx._readers.listed import Listed, ListedSource
from gram_mlx._readers.opening import is_a_sentence, open_source
from gram_mlx._readers.options import Options
from gram_mlx._readers.survey import Description, survey
from gram_mlx._sums.targets import TASKS
from gram_mlx._system.errors import InputWarning

Input = str | os.PathLike[str] | Listed

log = logging.getLogger("gram_mlx")


class Inputs:
    """What cannot be used is a ValueError from the constructor, and what is suspect a warning.

    Classes and tags come as text in their one spelling. `label_types` are the types that they
    were given in, and `classes` counts them.
    """

    def __init__(self, inputs: Sequence[Input], options: Options):
        expected = options.expected
        if expected.task and options.task not in (None, expected.task):
            raise ValueError(
                f"the model learns {expected.task}, not {options.task}. Drop `task`, or start a "
                "new model."
            )
        name = expected.task or options.task or "classes"
        self.task, self._is_task_given = TASKS[name], options.task is not None
        self.feature_names, self.target_names = expected.feature_names, expected.target_names
        label = options.label if options.labels != "ignored" else None
        self.options = replace(options, task=name, label=label and tidy(label))
        self.sources: list[Source] = []
        #: Complete once the stream has ended.
        self.skipped = Skipped()
        self._open(inputs)
        self.label_types = {kind for source in self.sources for kind in source.label_types}
        self.classes: Counter[str] = Counter()
        self._speller = Speller(self.task, expected.classes)
        self._surveys: dict[Source, Description] = {}
        self._check()

    @property
    def has_own_ids(self) -> bool:
        """Whether the user named the examples, rather than their places in a file."""
        return all(source.has_ids for source in self.sources)

    def __iter__(self) -> Iterator[Examples]:
        """A consumer adds what it cannot use to `skipped`, and takes it off its source's `used`."""
        self.skipped = Skipped()
        for source in self.sources:
            source.used = 0
        for examples in joint_batches(self.sources):
            for source, number in Counter(examples.sources or ()).items():
                source.used += number
            spelled = {label: self._speller.label(label) for label in set(examples.labels)}
            yield replace(examples, labels=[spelled[label] for label in examples.labels])
        self._report_skipped()

    def describe(self) -> list[Description]:
        """How each input was read."""
        found = []
        for description in map(self._survey, self.sources):
            first = [
                row | {"label": self._speller.label(row["label"])} for row in description.first
            ]
            classes = dict(self._spelled(description.classes))
            found.append(replace(description, first=first, classes=classes))
        return found

    def _open(self, inputs: Sequence[Input]) -> None:
        options = self.options
        if options.literal or all(is_a_sentence(given, options) for given in inputs):
            if not all(str(text).strip() for text in inputs):
                raise ValueError("one of the texts is blank")
            inputs = [Listed(list(inputs), shown_as=list(inputs))]
        for given in inputs:
            source: Source
            if isinstance(given, Listed):
                source = ListedSource(given, options)
            else:
                source = open_source(os.fspath(given), options)
            if options.expected.task is None and not self.sources:
                # A later table is read by the column names of the first, whatever its own order.
                self.feature_names, self.target_names = source.feature_names, source.target_names
                expected = replace(
                    options.expected,
                    feature_names=self.feature_names,
                    target_names=self.target_names,
                )
                options = replace(options, expected=expected)
            if source.notes:
                log.info(f"{source.path}: {'; '.join(source.notes)}")
            self._check_fit(source, alone=len(inputs) == 1)
            self.sources.append(source)

    def _check_fit(self, source: Source, alone: bool) -> None:
        options = self.options
        if options.label_file and not (alone and source.takes_label_file and not options.label):
            raise ValueError("`label_file` goes with one file of vectors, and without `label`")
        if options.carry and not source.carries:
            raise ValueError(f"`carry` needs a table, not {source.path}")
        if source.needs_encoder and self.feature_names:
            raise ValueError("the model learned a table of numbers. Give it such a table.")
        given, own = list(source.target_names or ()), list(self.target_names or ())
        if given != own and sorted(given) == sorted(own):
            raise ValueError(f"name the targets in the model's order: {listing(own)}")

    def _check(self) -> None:
        """Read all that has labels or must be encoded, so that a fault in the last row is found."""
        options, named = self.options, Counter[str]()
        for source in self.sources:
            if options.labels != "ignored" or source.needs_encoder:
                classes = self._spelled(self._survey(source).classes)
                self.classes.update(classes)
                named.update(classes if source.label_origin != "given" else ())
        if options.labels == "required" and options.split == "train" and self.task.has_classes:
            given = self.task.name if self._is_task_given or not self.task.is_exclusive else None
            known = set(options.expected.classes)
            problems = list(label_checks.doubts(named, known, given))
            _warn([*problems, *label_checks.lookalikes(self.classes, known)])

    def _survey(self, source: Source) -> Description:
        if source not in self._surveys:
            self._surveys[source] = survey(source)
            _warn(list(source.doubts()))
        return self._surveys[source]

    def _spelled(self, counts: dict[str, int]) -> Counter[str]:
        joined = Counter[str]()
        for label, count in counts.items():
            joined[self._speller.name(label)] += count
        return joined

    def _report_skipped(self) -> None:
        for source in self.sources:
            self.skipped.update(source.skipped)
            _warn(source.doubts() if source not in self._surveys else ())
        for reason, number in self.skipped.counts.items():
            first = "" if number == 1 else "the first is "
            log.info(f"Skipped {number:,} ({reason}): {first}{self.skipped.first[reason]}")
        if not any(source.used for source in self.sources):
            raise ValueError("the inputs hold no example that can be used")


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, InputWarning, stacklevel=3)
