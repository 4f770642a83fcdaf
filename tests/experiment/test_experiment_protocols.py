"""Task sizes, class orders and blurry streams."""

import re

import numpy as np
import pytest

from gram_mlx.experiment._data import load
from gram_mlx.experiment._settings import class_order_codes, plan
from gram_mlx.experiment._stream import Stream

NAMES = ["maple tree", "NA", "zèbre", "007"]


def dataset(labels, rows=2, **more):
    y = np.repeat(labels, rows)
    x = np.arange(len(y), dtype=float)[:, None]
    return load({"x_train": x, "y_train": y, "x_test": x, "y_test": y, **more})


def stream(data, seed=0, **settings):
    return Stream(data, plan(data, n_components=1, **settings), seed)


class Listener:
    def __init__(self):
        self.taught, self.tested = [], []

    def partial_fit(self, x, y):
        self.taught.append(y)

    def predict(self, x):
        self.tested.append(len(x))
        return np.zeros(len(x), int)


def test_seed_1993_gives_the_published_order_of_cifar_100_to_every_seed():
    data, sizes = dataset(range(100)), [50, 10, 10, 10, 10, 10]
    first, second = (stream(data, seed, tasks=sizes, class_order=1993).tasks for seed in (0, 1))
    assert first[0][:12].tolist() == [68, 56, 78, 8, 23, 84, 90, 65, 74, 76, 40, 89]
    assert first[1].tolist() == [37, 95, 14, 71, 96, 98, 97, 2, 64, 66]
    assert [len(task) for task in first] == sizes
    assert np.concatenate(first).tolist() == np.concatenate(second).tolist()


def test_a_learner_sees_one_task_at_a_time_and_is_tested_on_the_classes_so_far():
    data, learner = dataset(range(6), rows=5), Listener()
    drawn = stream(data, tasks=[3, 1, 2])
    drawn.teach_and_test(learner, data, drawn.by_task(drawn.all_rows))
    assert [set(y) for y in learner.taught] == [set(task) for task in drawn.tasks]
    assert learner.tested == [15, 20, 30]


def test_a_blurry_stream_spreads_a_share_of_each_class_evenly_over_the_other_tasks():
    data, learner = dataset(range(8), rows=50), Listener()
    drawn = stream(data, tasks=4, blurry=20)
    tasks = drawn.by_task(drawn.all_rows)
    drawn.teach_and_test(learner, data, tasks)
    assert sorted(np.concatenate(tasks)) == list(range(400))
    for task, y in zip(drawn.tasks, learner.taught, strict=True):
        counts = np.bincount(y)
        assert counts[task].tolist() == [40, 40]
        assert set(np.delete(counts, task)) <= {3, 4}
    assert learner.tested == [400] * 4


def test_tuning_never_learns_a_validation_row():
    drawn = stream(dataset(range(4), rows=20), blurry=30)
    learned = np.concatenate(drawn.tuning_tasks(drawn.all_rows))
    assert sorted([*learned, *drawn.validation_rows]) == list(range(80))


def test_more_orders_or_fewer_change_no_other_draw():
    data = dataset(range(10), rows=10)
    few, many = (stream(data, blurry=30, orders=orders) for orders in (2, 7))
    assert few.orders == many.orders[:2]
    assert len({tuple(order) for order in many.orders}) == 7
    assert few.by_task(few.few_rows(5))[0].tolist() == many.by_task(many.few_rows(5))[0].tolist()


@pytest.mark.parametrize(
    "content",
    [
        b"2\n0\n3\n1\n",
        b"2, 0,\r\n3, 1\r\n\r\n",
        b"[2, 0,\n 3, 1]",
        b"\xef\xbb\xbf2,0,3,1",
        "zèbre\nmaple tree\n007\nNA".encode(),
        "zèbre\nmaple tree\n007\nNA".encode("utf-16"),
        '"zèbre", maple tree , 007, NA'.encode(),
        "['zèbre', 'maple tree', '007', 'NA']".encode(),
    ],
)
def test_an_order_file_as_people_save_it(tmp_path, content):
    (tmp_path / "order").write_bytes(content)
    assert class_order_codes(tmp_path / "order", dataset(range(4), classes=NAMES)) == [2, 0, 3, 1]


def test_an_order_file_in_windows_1252(tmp_path):
    names = ["la forêt", "le château", "le zèbre", "la chèvre"]
    (tmp_path / "order").write_bytes("\r\n".join(names[::-1]).encode("cp1252"))
    with pytest.warns(UserWarning, match="not UTF-8"):
        codes = class_order_codes(tmp_path / "order", dataset(range(4), classes=names))
    assert codes == [3, 2, 1, 0]


def test_an_order_lists_labels_and_not_positions():
    assert class_order_codes(np.array([9, 5, 7]), dataset([5, 7, 9])) == [2, 0, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("2,0,3", "leaves out classes: '1'"),
        ("2,0,3,1,0", "repeats classes: '0'"),
        ("1,2,3,4", "lacks: '4'"),
        ("NA\n007\nzebra\nmaple tree", "lacks: 'zebra'"),
        ("2 0 3 1", "one a line or with commas"),
        ("[2 0 3 1]", "cannot be read as a list"),
        ("", "leaves out classes"),
    ],
)
def test_a_wrong_order_file_is_refused_with_the_cause(tmp_path, content, message):
    (tmp_path / "order").write_text(content)
    with pytest.raises(ValueError, match=re.escape(message)):
        class_order_codes(tmp_path / "order", dataset(range(4), classes=NAMES))


def test_an_order_that_reads_two_ways_is_refused():
    with pytest.raises(ValueError, match="the labels or the names"):
        class_order_codes([1, 0], dataset([0, 1], classes=["1", "0"]))
    with pytest.raises(ValueError, match="two classes one name"):
        class_order_codes(["crane", "owl"], dataset([0, 1, 2], classes=["crane", "owl", "crane"]))
