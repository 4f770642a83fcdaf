"""Changes that need no new examples: renaming classes, and merging models."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gram_mlx._data.readers.examples import own_id
from gram_mlx._data.tables.cells import tidy
from gram_mlx._data.tables.schema import Schema
from gram_mlx._engine.features.labels import as_label
from gram_mlx._engine.features.rows import Batch, objects
from gram_mlx._engine.model import Model
from gram_mlx._engine.sums.ids import is_made
from gram_mlx._learner import matching
from gram_mlx._learner.changes import edits
from gram_mlx._learner.example_index import ExampleIndex, are_new
from gram_mlx._learner.label_space import LabelSpace, given_type, ready_for, settle_type
from gram_mlx._learner.results import Change

log = logging.getLogger("gram_mlx")


def relabel(model: Model, mapping: Mapping[Any, Any]) -> Change:
    if not model.task.has_classes:
        raise ValueError("A model of numbers has no classes to rename. Use `correct` or `sync`.")
    if not isinstance(mapping, Mapping):
        raise ValueError(f'relabel takes a mapping such as {{"old": "new"}}, not {mapping!r:.40}.')
    if None in mapping.values() and model.task.is_exclusive:
        raise ValueError("Only a tag can be dropped. Take out a class with `forget` and `label`.")
    before, space = model.counts(), LabelSpace(model)
    names = {space.require(as_label(old, "An old label")): new for old, new in mapping.items()}
    given = {old: as_label(new, "A new label") for old, new in names.items() if new is not None}
    # A class that is renamed to another spelling of its own name takes that spelling.
    converted = {
        old: tidy(str(new))
        if isinstance(old, str) and space.find(new) == old
        else space.convert(new)
        for old, new in given.items()
    }
    label_type = given_type(model)
    if any(type(new) is not type(old) for old, new in converted.items()):
        as_text = {label: str(label) for label in before}
        model.relabel(as_text | names | {old: str(new) for old, new in converted.items()})
        log.info("A model's labels are all of one type, so the others are now text too.")
    else:
        model.relabel(names | converted)
    model.configure(label_type=label_type)
    settle_type(model)
    after = model.counts()
    spelt_before, spelt_after = set(map(str, before)), set(map(str, after))
    return Change(
        moved=sum(before[old] for old in names),
        examples=model.rows(),
        new_classes=[label for label in after if str(label) not in spelt_before],
        removed_classes=[label for label in before if str(label) not in spelt_after],
    )


def merge(model: Model, other: Model) -> tuple[Model, Change]:
    """The model that has learned the examples of `other` too. It may be `model` itself."""
    are_rows = Schema.of(model.columns).is_rows or Schema.of(other.columns).is_rows
    if are_rows and model.task is other.task and model.settings.encoder != other.settings.encoder:
        raise ValueError(
            "Cannot merge: the other model's table has other columns, or other scales and weights "
            "for them. Learn one model with the other as its `like`."
        )
    model.require_mergeable(other)
    theirs, find = other.class_counts(), LabelSpace(model).find
    # Two spellings that are two classes of the other model stay two.
    texts = {label: str(label if (own := find(label)) is None else own) for label in theirs}
    types = {other.label_type, *map(type, theirs)}
    result, space, preferred = ready_for(model, list(texts.values()), types)
    names = {label: space.convert(text) for label, text in texts.items()}
    if any(type(old) is not type(new) or old != new for old, new in names.items()):
        other = other.copy()
        other.relabel(names)
    before, rows_before, rows = result.class_counts(), result.rows(), other.rows()
    other, old, new = _without_common(result, other)
    moves = old.labels != new.labels
    if len(old):
        result = result.copy() if result is model else result  # All or nothing, in two steps.
        result.update(old, new)
    # Common examples can be taken out only if one of the two models has them.
    result.merge(other, warn_of_shared_rows=not (result.keeps_all() or other.keeps_all()))
    result.configure(label_type=preferred)
    if result.settings.keep_examples and not result.keeps_all():
        log.info("Not all of the merged model's examples are kept, so it cannot `sync`.")
    elif not result.settings.keep_examples and other.settings.keep_examples:
        log.info("The merged model keeps no examples, since the first does not.")
    after, added = result.class_counts(), result.rows() - rows_before
    return result, Change(
        added=added,
        moved=int(moves.sum()),
        already_known=rows - added - int(moves.sum()),
        examples=result.rows(),
        new_classes=[label for label in after if label not in before],
        removed_classes=[label for label in before if label not in after],
        edits=list(edits(old[moves], new[moves])),
    )


def _without_common(model: Model, other: Model) -> tuple[Model, Batch, Batch]:
    """`other` less what `model` holds; and those of them that change, before and after."""
    index, theirs = ExampleIndex(model), other.kept()
    # An id that the user did not give says nothing of another model's examples.
    ids = objects(name if own_id(name) and not is_made(name) else None for name in theirs.ids)
    pairing = matching.match(index, replace(theirs, ids=ids))
    common = [theirs[pairing.is_paired()]]
    if not other.keeps_all():
        ours = model.kept()
        unkept = ExampleIndex(other).unkept_copies(ours)
        common.append(ours[~are_new(ours, unkept, Counter())])
    if any(map(len, common)):
        other = other.copy()
        other.forget(Batch.join(common))
    old, new = pairing.pairs()
    if not model.settings.keep_inputs:
        new = replace(new, inputs=None)
    changes = matching.are_moved_or_renamed(old, new)
    return other, old[changes], new[changes]
