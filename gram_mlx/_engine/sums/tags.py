"""Any number of tags a row: 0/1 targets. The ledger's groups are the sets of tags that occur."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from gram_mlx._engine.features.arrays import to_host
from gram_mlx._engine.features.labels import Label, as_label, by_distinct_value, require_one_kind
from gram_mlx._engine.features.rows import objects
from gram_mlx._engine.sums.task import Group, Task


class Tags(Task):
    name = "tags"
    estimator = "GramTagger"
    noun = "tag"

    def labels(self, y: Any, rows: int) -> np.ndarray:
        if isinstance(y, str | Mapping) or not isinstance(y, Iterable):
            raise ValueError(
                f"GramTagger requires y to be passed, but the target y is {y!r:.40}. "
                "Pass a list of tags for each row."
            )
        given = list(to_host(y))
        if not _are_plain(given):
            given = [_checked(to_host(tags), row) for row, tags in enumerate(given)]
        labels = objects(tuple(sorted(set(tags))) for tags in given)
        if len(labels) != rows:
            raise ValueError(
                f"X has {rows} rows but there are {len(labels)} lists of tags. "
                "Pass one for each row, and [] for a row with none."
            )
        self.require_alike(labels, ())
        return labels

    def require_alike(self, groups: Collection[Group], known: Collection[Group]) -> None:
        firsts = [tags[0] for tags in groups if tags]
        require_one_kind(firsts, list(islice(chain.from_iterable(known), 1)))

    def counts(self, groups: Mapping[Group, int]) -> dict[Label, int]:
        counts: Counter[Label] = Counter()
        for tags, rows in groups.items():
            for tag in tags:
                counts[tag] += rows
        return dict(sorted(counts.items()))

    def integers(self, labels: np.ndarray) -> tuple[list[Any], np.ndarray]:
        index: dict[Label, int] = {}
        columns = [index.setdefault(tag, len(index)) for tags in labels for tag in tags]
        members = np.zeros((len(labels), len(index)), np.int8)
        members[np.repeat(np.arange(len(labels)), list(map(len, labels))), columns] = 1
        return list(index), members

    def answers(self, columns: np.ndarray, scores: np.ndarray, threshold: float) -> list[Any]:
        return [tuple(columns[row].tolist()) for row in scores >= threshold]

    def classes_in(self, label: Any) -> tuple[Label, ...]:
        return tuple(label)

    def renamed(self, label: Any, new_name: Callable[[Label], Label | None]) -> Any:
        tags = {new for new in map(new_name, label) if new is not None}
        # Tags that are read for a model of integers may be text as well.
        return tuple(sorted(tags, key=lambda tag: (isinstance(tag, str), tag)))


def _are_plain(rows: list[Any]) -> bool:
    """Whether the rows are lists of good tags already. Each distinct tag is checked once."""
    if not set(map(type, rows)) <= {list, tuple, set}:
        return False
    tags = list(chain.from_iterable(rows))
    return set(map(type, tags)) <= {str, int} and by_distinct_value(tags) is not None


def _checked(tags: Any, row: int) -> list[Label]:
    """A row's tags. A bare string or number is one tag."""
    if isinstance(tags, Mapping | bytes) or tags is None:
        raise ValueError(
            f"Row {row} of the tags is {tags!r:.40}. Pass a list of tags, or [] for none."
        )
    if isinstance(tags, str) or not isinstance(tags, Iterable):
        tags = [tags]
    checked = [as_label(tag, f"A tag of row {row}") for tag in tags]
    require_one_kind(checked)
    return checked


def as_tag_lists(y: Any, known: Sequence[Label]) -> tuple[Any, list[Label]]:
    """y as a list of tags for each row, and the tags of its columns if it was a matrix."""
    if hasattr(y, "tocsr"):
        y = y.tocsr(copy=True)
        y.sum_duplicates()
        values = y.data
    else:
        values = _as_array(y)
        if values is None:
            return y, []
        if values.ndim != 2 or values.dtype.kind in "US":
            return values, []
    if not np.isin(values, (0, 1)).all():
        if values.shape[1:] == (1,):
            return values, []
        raise ValueError(
            f"A matrix of tags holds only 0 and 1, not {values[~np.isin(values, (0, 1))][0]}. "
            "If its cells are the tags themselves, pass y.tolist()."
        )
    matrix = y if hasattr(y, "tocsr") else values
    tags = _column_tags(getattr(y, "columns", ()), matrix.shape[1], known)
    lists: list[list[Label]] = [[] for _ in range(matrix.shape[0])]
    for row, column in zip(*matrix.nonzero(), strict=True):
        lists[row].append(tags[column])
    return lists, tags


def _as_array(y: Any) -> np.ndarray | None:
    """y as an array, unless it is a plain sequence of rows of tags."""
    if not isinstance(y, list | tuple):
        if not (hasattr(y, "__array__") or hasattr(y, "shape")):
            return None
        array = np.asarray(to_host(y))
        if array.ndim != 1 or array.dtype != object:
            return array
        y = array.tolist()  # A column of a frame may hold a list in each cell.
    if not all(isinstance(row, list | tuple | np.ndarray) for row in y):
        return None
    if len({len(row) for row in y}) != 1 or len(y[0]) < 2:
        return None
    if not all(np.isscalar(cell) and cell in (0, 1) for row in y for cell in row):
        return None
    if all(list(row) == [0, 1] for row in y):
        raise ValueError(
            "[0, 1] may be the tags 0 and 1, or a row of a 0/1 matrix. Pass sets for tags, "
            "or np.array(y) for a matrix."
        )
    return np.array(y)


def _column_tags(names: Sequence[Any], width: int, known: Sequence[Label]) -> list[Label]:
    """A DataFrame's own names; else the model's tags, as `predict` gives them; else 0, 1, ..."""
    if list(names) not in ([], list(range(width))):
        tags = [as_label(name, "A column of the tags") for name in names]
        if len(set(tags)) < width:
            raise ValueError("Two columns of the tags have one name. Join or rename them.")
        return tags
    if len(known) == width:
        return list(known)
    if set(known) <= set(range(width)):
        return list(range(width))
    raise ValueError(
        f"The 0/1 matrix has {width} columns, and the model has {len(known)} tags. Give a column "
        "for each of classes_, a DataFrame with the tags as its columns, or lists of tags."
    )
