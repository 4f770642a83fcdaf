"""`Learner`: the front door. Each method reads its inputs and hands them to the module for it."""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from gram_mlx._embedding.stream import Inputs
from gram_mlx._learner import editing, forgetting, learning, predicting, syncing, vectors
from gram_mlx._learner.describing import describe
from gram_mlx._learner.files import as_files, files_read
from gram_mlx._learner.holdings import Holdings
from gram_mlx._learner.judging import Judge
from gram_mlx._learner.keeper import Keeper
from gram_mlx._learner.paths import check_output
from gram_mlx._learner.plan import Plan
from gram_mlx._learner.results import Change, Info, Prediction
from gram_mlx._readers.examples import Chunk
from gram_mlx._readers.options import LabelUse
from gram_mlx._readers.survey import Description
from gram_mlx._system.atomic import StrPath

Confirm = Callable[[Change], bool]


class Learner(Judge):
    """Learns texts, pictures, vectors or files, and does all that the `gram-mlx` commands do.

    Wherever a method takes `examples`, they are a list of texts (str), a list of pictures (Path
    or PIL), a 2-D array, or files: a lone path, or `Files`. A call that fails changes nothing.

    Parameters
    ----------
    encoder : str, path, TextEncoder or ImageEncoder, optional
        A name on the hub, a folder or an encoder. By default, the usual one for the first
        examples. For vectors, the name of what made them.
    keep_examples : bool, default=True
        Keep each example's vector, label, id and content hash in the model and its file. `sync`
        and forgetting by id need them, and they are as private as the data.
    task : {"classes", "tags", "numbers"}, optional
        What a label is: a class (the default), a list of tags, or one number or several.
    like : Learner or path, optional
        Start with the settings, encoder and scaler of that model, so that the two can be merged.
    cache : bool, default=True
        Keep vectors in the embedding cache on disk, so that nothing is encoded twice.
    **settings
        Those of `GramClassifier`. For a table of numbers, `scaling` defaults to "standard".

    Examples
    --------
    >>> learner = Learner()
    >>> change = learner.learn(["I lost my card", "Where is my refund?"], ["card", "refund"])
    >>> learner.predict(["My card was stolen"])
    ['card']
    """

    def learn(self, examples: Any, labels: Any = None, ids: Any = None) -> Change:
        """Add examples, of old classes or new. One that is held under its label is passed over.

        Parameters
        ----------
        examples : list, array, path or Files
        labels : list, optional
            One for each example. Files have their own.
        ids : list, optional
            Your name for each example, kept as text. A picture's default is its path.
        """
        with self._lock:
            held, inputs, chunks = self._take_in(examples, labels, ids)
            spare = self._spare(held.model)
            change = learning.learn(held, inputs, chunks, spare)
            if change.added:
                self._adopt(spare or held.model)
            return change

    def sync(
        self,
        examples: Any,
        labels: Any = None,
        ids: Any = None,
        *,
        dry_run: bool = False,
        confirm: Confirm | None = None,
    ) -> Change:
        """Become the model that learned these examples and no others. Only new ones are encoded.

        Parameters
        ----------
        examples, labels, ids
            As for `learn`: all the data, not just what has changed.
        dry_run : bool, default=False
            Only say what would change.
        confirm : callable, optional
            It is given the `Change` beforehand, and nothing is changed unless it returns True.
        """
        with self._lock:
            syncing.require_examples(self._model, self._recipe)
            held, inputs, chunks = self._take_in(examples, labels, ids, may_rescale=True)
            like = self._recipe.like if self._model else held.model
            return self._apply(syncing.plan(held, inputs, chunks, like), dry_run, confirm)

    def forget(
        self,
        examples: Any = None,
        labels: Any = None,
        *,
        ids: Iterable[Any] | None = None,
        label: Any = None,
        ignore_missing: bool = False,
        dry_run: bool = False,
        confirm: Confirm | None = None,
    ) -> Change:
        """Become the model that never saw some examples.

        Parameters
        ----------
        examples, labels : optional
            Every copy of each goes: under its label, or under any if it has none. A path that no
            longer exists stands for the examples that were learned from it.
        ids : list, optional
            The examples with these ids go.
        label : optional
            The whole class goes, or every example with this tag. `examples` then only supply
            those that the model does not keep.
        ignore_missing : bool, default=False
            Pass over what the model does not hold. Otherwise that is an error.
        dry_run, confirm
            As for `sync`.
        """
        if examples is None and ids is None and label is None:
            raise ValueError("Say what to forget: inputs that hold the examples, --id or --label.")
        with self._lock:
            selection = forgetting.Selection(Holdings(self._existing()))
            if ids is not None:
                selection.take_ids(ids)
            if label is None:
                examples = selection.take_from_absent(examples, ignore_missing)
            use: LabelUse = "optional" if label is None else "ignored"
            inputs = None
            if examples is not None:
                inputs = self._read(examples, labels, None, use, "train", selection.known)
            if label is not None:
                with self._cache() as cache:
                    selection.take_class(label, inputs, cache, ignore_missing)
            elif inputs:
                selection.take_examples(inputs)
            if not ignore_missing:
                selection.require_all()
            plan = selection.plan(inputs.skipped.counts.total() if inputs else 0)
            return self._apply(plan, dry_run, confirm)

    def predict(self, examples: Any) -> list[Any]:
        """For each example its class, its tuple of tags, or its number (a tuple, of several)."""
        model = self._fitted()
        return predicting.labels(model, self._to_predict(examples, None))

    def predictions(self, examples: Any, ids: Any = None, *, top: int = 2) -> Iterator[Prediction]:
        """A `Prediction` for each example, with the `top` likeliest labels, as they are read."""
        if isinstance(top, bool) or not isinstance(top, int) or top < 1:
            raise ValueError(f"top must be a whole number of 1 or more, not {top!r}.")
        model, files = self._fitted(), as_files(examples)
        carried = tuple(files.reading.get("carry", ())) if files else ()
        return predicting.predictions(model, self._to_predict(examples, ids), top, carried)

    def preview(self, examples: Any, labels: Any = None) -> list[Description]:
        """How `learn` would read each input: columns, first examples, classes. None is encoded."""
        return self._read(examples, labels, None, "required", "train").describe()

    def relabel(self, mapping: Mapping[Any, Any]) -> Change:
        """Rename classes or tags by `{old: new}`. One name joins them, and None drops a tag."""
        with self._lock:
            change = editing.relabel(model := self._existing(), mapping)
            self._adopt(model)
            return change

    def merge(self, other: "Learner | StrPath") -> Change:
        """Add all that another `Learner`, or a model's file, has learned. It is left as it is."""
        if not isinstance(other, Keeper | str | os.PathLike):
            raise ValueError(
                f"merge takes a Learner or a path, not {other!r:.40}. "
                "For an estimator, use learner.classifier.merge."
            )
        theirs = (other if isinstance(other, Keeper) else Learner.load(other))._existing()
        with self._lock:
            model = self._model or replace(self._recipe, like=theirs).copy_of_like()
            model, change = editing.merge(model, theirs)
            self._adopt(model)
            return change

    def drop_examples(self) -> None:
        """Keep no examples from now on, and drop those that are kept. Predictions do not change."""
        with self._lock:
            model = self._existing()
            model.statistics("drop examples")
            model.options = replace(model.options, keep_examples=False)
            self._adopt(model)

    def export(self, path: StrPath) -> None:
        """Write a small file that only predicts and holds no example: ONNX, if named `*.onnx`."""
        editing.export(self._fitted(), path)

    def embed(self, examples: Any, out: StrPath, *, test: Any = None) -> dict[str, int]:
        """Write the vectors of `examples` to an .npz, and those of `test` as its held-out half.

        Returns the numbers of `examples`, `classes` and `skipped`, and the vectors' `width`.
        """
        vectors.require_suffix(out)
        check_output(out, [*files_read(examples), *files_read(test)], signature=b"PK")
        if test is None:
            return vectors.write(out, {"": self._read(examples, None, None, "optional", "train")})
        first = self._read(examples, None, None, "required", "train")
        second = self._read(test, None, None, "required", "test", like=first)
        return vectors.write(out, {"_train": first, "_test": second})

    def info(self) -> Info:
        """Classes, counts and settings."""
        return describe(self._existing())

    def digest(self) -> str:
        """A hash of the feature map, labels and sums: equal for models of the same examples."""
        return self._existing().digest()

    def _take_in(
        self, examples: Any, labels: Any, ids: Any, may_rescale: bool = False
    ) -> tuple[Holdings, Inputs, Iterable[Chunk]]:
        """Examples to learn, and what the model holds. A new model is made, but not adopted."""
        model = self._model
        if model is None:
            inputs = self._read(examples, labels, ids, "required", "train")
            model, chunks = self._recipe.new_model(inputs)
            return Holdings(model), inputs, chunks
        model.statistics("learn")
        held = Holdings(model)
        if not may_rescale:
            self._recipe.check_scaler(model)
        known: Container[bytes] = () if may_rescale and model.feature_map.scaler else held.by_key
        inputs = self._read(examples, labels, ids, "required", "train", known)
        return held, inputs, inputs

    def _to_predict(self, examples: Any, ids: Any) -> Inputs:
        # Queries from a program seldom come twice, and would fill the cache.
        return self._read(examples, None, ids, "ignored", "test", cache=bool(as_files(examples)))

    def _apply(self, plan: Plan, dry_run: bool, confirm: Confirm | None) -> Change:
        foreseen = replace(plan.change, applied=False)
        if dry_run or (confirm and not confirm(foreseen)):
            return foreseen
        if len(plan.remove) or len(plan.add):
            plan.model.update(plan.remove, plan.add)
            self._adopt(plan.model)
        if len(plan.gone):
            self._forgotten.append(plan.gone)
        return plan.change
