"""Add one model's examples to another's, so that those which both hold count once."""

import logging
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from gram_mlx._data.readers.examples import own_id
from gram_mlx._engine.features.rows import Batch, objects
from gram_mlx._engine.model import Model
from gram_mlx._engine.model.model import Contents
from gram_mlx._engine.sums.descriptions import Descriptions
from gram_mlx._engine.sums.ids import is_made
from gram_mlx._learner import matching
from gram_mlx._learner.changes import classes_changed, edits
from gram_mlx._learner.example_index import ExampleIndex, are_new
from gram_mlx._learner.label_space import LabelSpace, ready_for
from gram_mlx._learner.new_model import takes_rows
from gram_mlx._learner.results import Change

log = logging.getLogger("gram_mlx")


def merge(model: Model, other: Model, shared_ids: Collection[str] = ()) -> tuple[Model, Change]:
    """The model that has learned the examples of `other` too. It may be `model` itself.

    `shared_ids` are known to name the same examples in both, even if the user did not give them.
    """
    are_rows = takes_rows(model) or takes_rows(other)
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
    other, old, new = _without_common(result, other, shared_ids)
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
    added = result.rows() - rows_before
    return result, Change(
        added=added,
        moved=int(moves.sum()),
        already_known=rows - added - int(moves.sum()),
        examples=result.rows(),
        edits=list(edits(old[moves], new[moves])),
        **classes_changed(before, result.class_counts()),
    )


def rejoin(model: Model, other: Model, ancestor: Contents) -> tuple[Model, Change]:
    """Merge two versions of `ancestor`, and undo no correction or removal that either has made.

    Where both have corrected an example, `other` wins. It is used up.
    """
    if not (model.keeps_all() or other.keeps_all()):
        ledgers = [each.statistics("be merged").ledger for each in (model, other)]
        if ledgers[0].shared_rows(ledgers[1]):
            raise ValueError(
                "Cannot merge: that file is a version of this model, and with no kept examples "
                "the rows that they share would count twice. Load it, and repeat your changes."
            )
    if not (model.keeps_all() and other.keeps_all()):
        return merge(model, other)
    ours, theirs = model.kept(), other.kept()
    old = _labels(model, ancestor.kept().batches)
    our_labels, their_labels = _labels(model, [ours]), _labels(other, [theirs])
    gone = ours[np.array([x in old and x not in their_labels for x in our_labels], bool)]
    is_outdated = [
        x in old and (x not in our_labels or our_labels[x] != label == old[x])
        for x, label in their_labels.items()
    ]
    _take_out(other, theirs[np.array(is_outdated, bool)], _removed(ancestor, model))
    undescribed = _removed(ancestor, other) - _removed(ancestor, model)
    result = model.copy() if gone or undescribed else model
    _take_out(result, gone, undescribed)
    before, shared_ids = model.class_counts(), {x[0] for x in their_labels if x in old}
    result, change = merge(result, other, shared_ids)
    change = replace(change, **classes_changed(before, result.class_counts()))
    return result, replace(change, removed=len(gone), edits=[*edits(gone, None), *change.edits])


def _labels(model: Model, batches: list[Batch]) -> dict[tuple[str, Any], Any]:
    """By id and content, each example's label. It is text, since the classes' type can change."""
    return {
        (name, key or row): model.task.renamed(label, str)
        for batch in batches
        for name, key, row, label in zip(
            batch.ids, batch.keys, batch.rows.hashes().tolist(), batch.labels, strict=True
        )
    }


def _removed(ancestor: Contents, model: Model) -> set[tuple[str, str]]:
    """The descriptions that `model` no longer has."""
    held = {(str(label), text) for label, text in model.described_as()}
    return {(str(label), text) for label, text in ancestor.descriptions} - held


def _take_out(model: Model, examples: Batch, described: set[tuple[str, str]]) -> None:
    if examples:
        model.forget(examples)
    if described:
        rows = model.descriptions.rows
        model.describe(
            Descriptions({x: rows[x] for x in rows if (str(x[0]), x[1]) not in described})
        )


def _without_common(
    model: Model, other: Model, shared_ids: Collection[str]
) -> tuple[Model, Batch, Batch]:
    """`other` less what `model` holds; and those of them that change, before and after."""
    index, theirs = ExampleIndex(model), other.kept()
    # An id that the user did not give says nothing of another model's examples.
    ids = objects(
        name if name in shared_ids or (own_id(name) and not is_made(name)) else None
        for name in theirs.ids
    )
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
