"""Find copies and near copies, such as resized photos or lightly edited texts.

A copy that stays in the model gives away the label of the one that is left out, so they must be
left out together. Rows of one class are near copies if they are far nearer to each other than to
any other row of it, or so near that the encoder hardly tells them apart.

An edited copy can be as far off as a paraphrase that someone else wrote, and grouping those would
make the estimate too low. So the rule is strict where few rows have a clear copy, and loosens
where many do. The groups depend on which examples there are, and not on their order.
`benchmarks/audit.py` measures the rule.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.labels import rows_by_label
from gram_mlx._engine.features.rows import Batch, Rows
from gram_mlx._engine.model import Model
from gram_mlx._evaluation.active_learning import narrow_points
from gram_mlx._system.cores import for_each
from gram_mlx._system.encoder_tag import Tag

# Distances are squared, and in units of the mean between two rows. The "looseness" of a copy is its
# distance over that of the next row, and at least its distance plus `_OFFSET`.
_OFFSET = 0.15
#: A clear copy is under the first looseness. The limit rises to the second as the share of the rows
#: that have a clear copy rises to `_MANY`.
_CLEAR, _LOOSEST, _MANY = 0.25, 0.6, 0.3
#: A row this near is a clear copy with no gap after it, so the frames of a video form a chain.
_NEAREST = 0.03
_NEIGHBOURS, _LARGEST_GROUP = 24, 512
#: A larger class is cut into parts, so that the cost stays linear. Copies seldom lie across a cut.
_PART_ROWS = 8192
_DISTANCES_AT_ONCE = 2**19

#: Positions of rows, and of a copy of each.
Links = tuple[np.ndarray, np.ndarray]
#: The same for possible copies, with the looseness of each.
Candidates = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Copies:
    """For the rows of a batch, the examples that must be left out with them."""

    #: The examples that were searched: all of the model's if it keeps them, or else the batch.
    pool: Batch
    #: For each row of the batch, its position in the pool.
    places: np.ndarray
    #: Each group, as its positions in the batch and in the pool.
    groups: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, model: Model, batch: Batch) -> "Copies":
        """The model must hold the batch."""
        if not _has_copies(model):
            return cls(batch, np.arange(len(batch)), [])
        pool = model.kept() if model.keeps_all() else batch
        order = np.argsort(pool.rows.hashes())
        places = order[pool.rows.hashes().searchsorted(batch.rows.hashes(), sorter=order)]
        classes = np.zeros(len(pool), np.intp)
        if model.task.is_exclusive:
            for number, members in enumerate(model.task.groups(pool.labels).values()):
                classes[members] = number
        near = _near_links(model, pool.rows, classes, places)
        group_of = _components(len(pool), [_equal_links(pool), near])
        is_large = np.bincount(group_of)[group_of] > 1
        grouped, sizes = np.flatnonzero(is_large[places]), np.bincount(classes)
        in_pool = _members(group_of, np.flatnonzero(is_large))
        groups = []
        for number, rows in _members(group_of[places], grouped).items():
            members = in_pool[number]
            present, counts = np.unique(classes[members], return_counts=True)
            # Over half of a class is no set of copies: it is what that class looks like.
            if len(members) <= _LARGEST_GROUP and (2 * counts <= sizes[present]).all():
                groups.append((rows, members))
        return cls(pool, places, groups)

    def is_grouped(self) -> np.ndarray:
        """For each row of the batch, whether it has a copy that is left out with it."""
        grouped = np.zeros(len(self.places), bool)
        for rows, _ in self.groups:
            grouped[rows] = True
        return grouped

    def listed(self, batch: Batch) -> list[np.ndarray]:
        """The groups within the batch, and any other sets of equal rows, by their first rows."""
        links = [(np.full(len(rows), rows[0]), rows) for rows, _ in self.groups]
        group_of = _components(len(batch), [_equal_links(batch), *links])
        grouped = np.flatnonzero(np.bincount(group_of)[group_of] > 1)
        return list(_members(group_of, grouped).values())


def _has_copies(model: Model) -> bool:
    """In a table, rows that are alike or even equal are separate cases, and new ones will be."""
    tag = Tag.parse(model.settings.encoder)
    return not (model.feature_map.scaler or (tag and tag.kind == "rows"))


def _equal_links(batch: Batch) -> Links:
    """Rows with one vector, or with one content hash, whatever rounding the encoder gave each."""
    first: dict[int | bytes, int] = {}
    by_row = [first.setdefault(row, at) for at, row in enumerate(batch.rows.hashes().tolist())]
    by_key = [first.setdefault(key, at) if key else at for at, key in enumerate(batch.keys)]
    return np.tile(np.arange(len(batch)), 2), np.array(by_row + by_key, np.intp)


def _near_links(model: Model, rows: Rows, classes: np.ndarray, wanted: np.ndarray) -> Links:
    """From each of the `wanted` rows to its near copies."""
    order, is_wanted = np.lexsort((rows.hashes(), classes)), np.isin(np.arange(len(rows)), wanted)
    spread = narrow_points(model.feature_map, rows[np.argsort(rows.hashes())[:2048]]).var(axis=0)
    found: list[Candidates] = [(order[:0], order[:0], np.empty(0))]
    for members in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        for part in _parts(rows, members):
            if len(part) > 3 and len(asked := np.flatnonzero(is_wanted[part])):
                points = narrow_points(model.feature_map, rows[part])
                within = _candidates(points, asked, 2 * float(spread.sum()))
                found += [(part[row], part[copy], looseness) for row, copy, looseness in within]
    starts, ends, looseness = map(np.concatenate, zip(*found, strict=True))
    clear = len(np.unique(starts[looseness < _CLEAR])) / max(1, is_wanted.sum())
    is_copy = looseness < np.interp(clear, [0, _MANY], [_CLEAR, _LOOSEST])
    return starts[is_copy], ends[is_copy]


def _parts(rows: Rows, members: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the rows along a direction in which they vary, until the parts are small."""
    if len(members) <= _PART_ROWS:
        yield members
        return
    first = rows.directions[members[:16]].astype(float)
    direction = first[:8].sum(axis=0) - first[8:].sum(axis=0)
    pieces = slices(len(members), 1024)
    along = np.concatenate([rows.directions[members[piece]] @ direction for piece in pieces])
    for half in np.array_split(np.argsort(along, kind="stable"), 2):
        yield from _parts(rows, members[np.sort(half)])


def _candidates(points: np.ndarray, asked: np.ndarray, typical: float) -> list[Candidates]:
    points -= points.mean(axis=0)  # Distances are more accurate near the origin.
    squares, count = np.einsum("ij,ij->i", points, points), min(_NEIGHBOURS, len(points) // 2)
    pieces = slices(len(asked), max(1, _DISTANCES_AT_ONCE // len(points)))
    found: list[Candidates] = []

    def search(piece: slice) -> None:
        rows = asked[piece]
        distances = squares[rows, None] - 2 * points[rows] @ points.T + squares
        distances[np.arange(len(rows)), rows] = np.inf
        has_any = distances.min(axis=1) < (_LOOSEST - _OFFSET) * typical
        rows, distances = rows[has_any], distances[has_any] / (typical or 1)
        # The last of these only shows whether there is a gap before it.
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        distances = np.take_along_axis(distances, nearest, axis=1)
        nearest = np.take_along_axis(nearest, distances.argsort(axis=1), axis=1)
        distances.sort(axis=1)
        inner, outer = distances[:, :-1], distances[:, 1:]
        looseness = np.maximum(inner / outer.clip(_NEAREST), inner + _OFFSET)
        # If a row is a copy, then so are all that are nearer.
        looseness = np.minimum.accumulate(looseness[:, ::-1], axis=1)[:, ::-1] * (inner >= _NEAREST)
        row, rank = np.nonzero(looseness < _LOOSEST)
        found.append((rows[row], nearest[row, rank], looseness[row, rank]))

    for_each(search, pieces)
    return found


def _components(rows: int, links: list[Links]) -> np.ndarray:
    """For each row, a number that it shares with all that are linked to it."""
    starts, ends = (np.concatenate(side).astype(np.int32) for side in zip(*links, strict=True))
    if (starts == ends).all():  # As in most small models, which then need not wait for the import.
        return np.arange(rows)
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(rows, rows))
    return csgraph.connected_components(graph, directed=False)[1]


def _members(group_of: np.ndarray, rows: np.ndarray) -> dict[int, np.ndarray]:
    """These rows by their group."""
    return {group: rows[at] for group, at in rows_by_label(group_of[rows]).items()}
