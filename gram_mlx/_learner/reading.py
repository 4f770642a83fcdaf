"""Open files or lists as one stream of vectors, with one encoder for all the calls."""

import logging
import os
import warnings
from collections.abc import Collection, Container, Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._embedding.origins import Origins
from gram_mlx._embedding.stream import Inputs
from gram_mlx._learner.files import as_files
from gram_mlx._model import Model
from gram_mlx._readers.examples import listing
from gram_mlx._readers.listed import Listed
from gram_mlx._readers.options import LabelUse, Options, Split
from gram_mlx.encoders._pictures import SUFFIXES

log = logging.getLogger("gram_mlx")


class Reader:
    def __init__(self, encoder: Any, task: str | None, uses_cache: bool) -> None:
        self._encoder = os.fspath(encoder) if isinstance(encoder, os.PathLike) else encoder
        self._task, self.uses_cache = task, uses_cache
        #: It holds the encoder of the latest texts or pictures, once they have needed it.
        self._origins: Origins | None = None

    def open(
        self,
        given: Listed,
        like: Model | Inputs | None,
        use: LabelUse,
        split: Split,
        known: Container[bytes],
        reading: dict[str, Any],
    ) -> Inputs:
        """The examples that are `given` may name files, whose options come before `reading`."""
        files = as_files(given.examples)
        if files:
            _check_file_call(given)
        elif like is None:
            _check_first_list(given, self._task)
        # Finding an encoder by its name takes time, and loading it takes seconds.
        loaded = vars(self._origins).get("encoder") if self._origins and like else None
        encoder = self._encoder and (loaded or self._encoder)
        own: dict[str, Any] = {"task": self._task, "encoder": encoder}
        options = Options(**own | reading | (files.reading if files else {}))
        options = replace(options, cache=options.cache and self.uses_cache)
        sources = files.paths if files else [given]
        inputs = Inputs(sources, options, like, use, split, log.info, progress=True, known=known)
        if loaded and loaded.tag == inputs.cache_tag and options.encoder is None:
            inputs._origins.encoder = loaded
        if inputs.cache_tag:
            self._origins = inputs._origins
        if isinstance(like, Model) and not like.feature_names:
            _warn_of_positions(inputs)
        return inputs


def _check_file_call(given: Listed) -> None:
    path = given.examples
    if isinstance(path, str) and path != "-" and not os.path.lexists(path):
        raise ValueError(f"There is no file {path!r:.200}. If it is a text, put it in a list.")
    if not (given.labels is None and given.ids is None):
        raise ValueError(
            "Files have their own labels and ids. Put a single picture in a list, or label files "
            "with Files(path, label=...)."
        )


def _check_first_list(given: Listed, task: str | None) -> None:
    """The first examples decide what a model is for, so a likely slip must not pass."""
    first = next(iter(_head(given.examples)), None)
    if isinstance(first, str) and Path(first).suffix.lower() in SUFFIXES and os.path.isfile(first):
        raise ValueError(
            f"{first!r} names a picture, but a str is learned as a text. Give pictures as "
            "pathlib.Path, or give their folder."
        )
    for label in _head(given.labels) if task is None else ():
        is_fraction = isinstance(label, float | np.floating) and label % 1 > 0
        if is_fraction or isinstance(label, list | tuple | set | frozenset):
            raise ValueError(
                f'The label {label!r:.60} is no class. Make the Learner with task="tags" for lists '
                'of tags, or task="numbers" to predict numbers.'
            )


def _head(values: Any) -> Iterable[Any]:
    """The first few. None of an iterator, which could not be read again."""
    return islice(values, 100) if isinstance(values, Collection) else ()


def _warn_of_positions(inputs: Inputs) -> None:
    for source in inputs.sources:
        names = source.feature_names
        if names and names != [str(at) for at in range(len(names))]:
            warnings.warn(
                f"the model learned columns without names, so those of {source.path} are taken by "
                f"position: {listing(names, 4)}. Check that this is the order that it learned.",
                stacklevel=5,
            )
