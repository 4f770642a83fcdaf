"""One pass over an input before anything is encoded: what it holds, in little memory."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from gram_mlx._readers.examples import Source, listing
from gram_mlx._readers.options import Kind
from gram_mlx._system.limits import MAX_CLASSES, MAX_LABEL_LENGTH

SHOWN_EXAMPLES = 3


@dataclass
class Description:
    """How one input was read. `dataclasses.asdict` of it can be written as JSON."""

    path: str
    kind: Kind
    notes: list[str]
    columns: dict[str, str]  # the role of each
    examples: int = 0
    first: list[dict[str, Any]] = field(default_factory=list)  # id, example, label
    classes: dict[str, int] = field(default_factory=dict)  # or tags
    skipped: dict[str, int] = field(default_factory=dict)

    def text(self) -> str:
        title = f"{self.path} ({self.kind}): {self.examples:,} example"
        lines = [title if self.examples == 1 else f"{title}s", *self.notes]
        for shown in self.first:
            label = "" if shown["label"] is None else f" -> {shown['label']!r}"
            example = (
                repr(shown["example"]) if self.kind in ("text", "images") else shown["example"]
            )
            lines.append(f"{shown['id']}: {example}{label}")
        lines += [f"{number:>9,}  {name}" for name, number in self.classes.items()]
        lines += [f"{number:>9,}  skipped ({why})" for why, number in self.skipped.items()]
        return "\n  ".join(lines)


def survey(source: Source) -> Description:
    found = Description(source.path, source.kind, source.notes, source.columns)
    classes: Counter[str] = Counter()
    for batch in source.batches():
        found.examples += len(batch.ids)
        for at in range(min(len(batch.ids), SHOWN_EXAMPLES - len(found.first))):
            shown = _shown(batch.items[at])
            found.first.append({"id": batch.ids[at], "example": shown, "label": batch.labels[at]})
        if source.options.task != "numbers":
            labels = list(filter(None, batch.labels))
            labels = list(chain(*labels)) if source.options.task == "tags" else labels
            classes.update(labels)
            if len(classes) > MAX_CLASSES or max(map(len, labels), default=0) > MAX_LABEL_LENGTH:
                raise ValueError(
                    f"{source.path} has more than {MAX_CLASSES:,} labels, or one of more than "
                    f"{MAX_LABEL_LENGTH:,} characters, as in {listing([max(labels, key=len)])}. "
                    "Name the right column with --label-column; to predict a number, give --task "
                    "numbers."
                )
    found.classes = dict(classes.most_common())
    found.skipped = dict(source.skipped.counts)
    source.size = found.examples
    return found


def _shown(item: Any) -> str:
    if getattr(item, "ndim", 0) == 1:
        return listing((float(f"{value:.6g}") for value in item.tolist()), 4)
    return str(item) if len(str(item)) <= 80 else f"{str(item)[:77]}..."
