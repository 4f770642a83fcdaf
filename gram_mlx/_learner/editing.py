"""Changes that need no examples: renaming classes, merging models, and exporting one."""

import logging
import os
from collections.abc import Mapping
from typing import Any

from gram_mlx._features.labels import Label, as_label
from gram_mlx._format import storage
from gram_mlx._learner.paths import writing
from gram_mlx._learner.plan import class_counts
from gram_mlx._learner.recipe import emptied
from gram_mlx._learner.results import Change
from gram_mlx._model import Model
from gram_mlx._readers.examples import tidy
from gram_mlx._readers.label_space import LabelSpace, common_labels
from gram_mlx._system.atomic import StrPath

log = logging.getLogger("gram_mlx")


def relabel(model: Model, mapping: Mapping[Any, Any]) -> Change:
    if model.task.name == "numbers":
        raise ValueError(
            "A model of numbers has no classes to rename. Correct its data and `sync`."
        )
    if not isinstance(mapping, Mapping):
        raise ValueError(f'relabel takes a mapping such as {{"old": "new"}}, not {mapping!r:.40}.')
    if None in mapping.values() and model.task.name == "classes":
        raise ValueError("Only a tag can be dropped. Take out a class with `forget --label`.")
    before = model.counts()
    space = LabelSpace(before)
    names = {space.require(as_label(old, "An old label")): new for old, new in mapping.items()}
    typed = {old: as_label(new, "A new label") for old, new in names.items() if new is not None}
    converted = {old: space.convert(new) for old, new in typed.items()}
    if None in converted.values():
        as_text = {label: str(label) for label in before}
        model.relabel(as_text | names | {old: tidy(str(new)) for old, new in typed.items()})
        log.info("A model's labels are all of one type, so the others are now text too.")
    else:
        model.relabel(names | converted)
    after = model.counts()
    spelt_before, spelt_after = set(map(str, before)), set(map(str, after))
    return Change(
        moved=sum(before[old] for old in names),
        examples=model.rows(),
        new_classes=[label for label in after if str(label) not in spelt_before],
        removed_classes=[label for label in before if str(label) not in spelt_after],
    )


def merge(model: Model, other: Model) -> tuple[Model, Change]:
    """The model of the examples of both. It is `model` itself, unless its labels change type."""
    our_names, their_names = common_labels(class_counts(model), class_counts(other))
    result = _renamed_copy(model, our_names) if our_names else model
    before, added = class_counts(result), other.rows()
    result.merge(_renamed_copy(other, their_names) if their_names else other)
    if result.options.keep_examples and not result.keeps_all():
        log.info("Not all of the merged model's examples are kept, so it cannot `sync`.")
    elif not result.options.keep_examples and other.options.keep_examples:
        log.info("The merged model keeps no examples, since the first does not.")
    new_classes = [label for label in class_counts(result) if label not in before]
    return result, Change(added=added, examples=result.rows(), new_classes=new_classes)


def _renamed_copy(model: Model, names: Mapping[Label, Label]) -> Model:
    copy = emptied(model, model.feature_map.scaler, model.options)
    copy.threshold = model.threshold
    copy.merge(model)
    copy.relabel(names)
    return copy


def export(model: Model, path: StrPath) -> None:
    """Only an earlier export is replaced, since that can be made again."""
    from gram_mlx._format import onnx

    as_onnx = os.fspath(path).lower().endswith(".onnx")
    with writing(path):
        if os.path.exists(path) and not (_is_readout(path) or (as_onnx and onnx.is_export(path))):
            raise ValueError(
                f"{path} exists and is not an export, so it would be lost. Use another name."
            )
        if as_onnx:
            onnx.save(model, path)
        else:
            storage.save(model, path, readout_only=True)


def _is_readout(path: StrPath) -> bool:
    try:
        return os.path.isfile(path) and storage.load(path).readout_only
    except ValueError:
        return False
