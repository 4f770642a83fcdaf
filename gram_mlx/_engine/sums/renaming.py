"""New names for classes or tags. Z'Z knows no labels, so the triangle is left alone."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gram_mlx._engine.features.labels import Label, as_label, require_one_kind
from gram_mlx._engine.sums.ledger import Ledger
from gram_mlx._engine.sums.totals import Totals

#: The new name of every class or tag. A tag that is dropped has none.
Names = dict[Label, Label]


def new_names(mapping: Mapping[Any, Any], ledger: Ledger) -> Names:
    """Check a user's `{old: new}`. All are renamed at once, so two can swap."""
    if not ledger.task.has_classes:
        raise ValueError("A model of numbers has no labels to rename. Forget and learn the rows.")
    if not isinstance(mapping, Mapping):
        raise ValueError(f'relabel takes a mapping such as {{"old": "new"}}, not {mapping!r:.40}.')
    labels = ledger.counts()
    names = {label: label for label in labels}
    for old, new in mapping.items():
        label = as_label(old, "An old label")
        if label not in labels:
            known = ", ".join(map(repr, list(labels)[:5])) + (", ..." if len(labels) > 5 else "")
            noun = ledger.task.noun
            raise ValueError(f"There is no {noun} {label!r} to relabel. Name one of: {known}")
        if new is None and not ledger.task.is_exclusive:
            del names[label]
        else:
            names[label] = as_label(new, "A new label")
    require_one_kind(names.values())
    return names


def renamed(totals: Totals, names: Names) -> Totals:
    """The sums of those given one name are added, so no row may have two of them."""

    def new_label(label: Any) -> Any:
        return totals.ledger.task.renamed(label, names.get)

    sums = ((names[key], addend) for key, addend in totals.sums.items() if key in names)
    return replace(
        replace(totals, sums={}).plus_sums(sums),
        ledger=totals.ledger.renamed(names.get),
        waiting=totals.waiting.relabelled(new_label),
        kept=totals.kept.relabelled(new_label),
    )


def overlaps(ledger: Ledger, names: Names) -> dict[Any, tuple[Label, ...]]:
    """The sets of tags in which two would get one name, each with only one such tag left."""
    found = {}
    for tags in ledger.groups:
        staying = [tag for tag in ledger.task.classes_in(tags) if tag in names]
        one_each = {names[tag]: tag for tag in staying}
        if len(one_each) < len(staying):
            found[tags] = tuple(sorted(one_each.values()))
    return found
