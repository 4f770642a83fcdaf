"""Saving never costs the old file."""

import multiprocessing
import os
import random
import stat
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support import blobs, counting_factorisations, run_python, small

from gram_mlx import GramClassifier
from gram_mlx._engine.format import storage

X, y = blobs(4, 20, 3)


def save_in_turn(sources, target, started):
    models = [storage.load(source) for source in sources]
    for model in models:
        model.configure(backend="blas")
        model.digest()
    started.send(True)
    while True:
        for model in models:
            model.file_versions.clear()  # Or it would refuse to replace the other's version.
            storage.save(model, target)


@pytest.mark.slow
def test_a_saver_killed_at_200_random_moments(tmp_path):
    sources = [tmp_path / "old", tmp_path / "new"]
    digests = set()
    for source, rows in zip(sources, (40, 80), strict=True):
        # One file has a triangle, and the other has examples in its place.
        model = small(520, keep_examples=rows == 40).fit(X[:rows], y[:rows])
        model.save(source)
        digests.add(model.digest())
    folder = tmp_path / "models"
    folder.mkdir()
    began = time.perf_counter()
    model.save(folder / "model")
    window = max(0.04, 3 * (time.perf_counter() - began))  # A Mac's full sync is slow.

    # A server that has imported the package forks the savers, since 200 cold starts take minutes.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["gram_mlx._estimators.classifier", "filelock", "pytest"])
    chooser, seen, caught_midway = random.Random(0), set(), 0
    for _ in range(200):
        started, sender = context.Pipe(duplex=False)
        saver = context.Process(target=save_in_turn, args=(sources, folder / "model", sender))
        saver.start()
        assert started.poll(120)
        time.sleep(chooser.uniform(0, window))
        saver.kill()
        saver.join()
        assert saver.exitcode == -9
        seen.add(GramClassifier.load(folder / "model").digest())
        caught_midway += (folder / ".model.saving").exists()
        assert len(list(folder.rglob("*"))) <= 5
    assert seen == digests
    assert caught_midway > 0
    GramClassifier.load(folder / "model").save(folder / "model")
    assert {path.name for path in folder.iterdir()} <= {"model", ".model.lock"}


FAILING_SAVE = """
    import os, resource, sys
    import numpy as np
    from gram_mlx import GramClassifier

    model = GramClassifier.load(sys.argv[1]).partial_fit(np.ones((1, 32)), [9])
    model.save(sys.argv[1] + ".warm-up")  # Imports all that saving needs.
    os.remove(sys.argv[1] + ".warm-up")
    {fault}
    try:
        model.save(sys.argv[1])
    except OSError as error:
        print(error)
"""
FULL_DISK = "resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))"
# Root may write anywhere, so it becomes nobody.
READ_ONLY = "os.chmod(os.path.dirname(sys.argv[1]), 0o555); os.getuid() or os.setuid(65534)"


@pytest.mark.parametrize(
    ("fault", "cause"), [(FULL_DISK, "File too large"), (READ_ONLY, "Permission denied")]
)
def test_a_disk_that_refuses_keeps_the_old_file(fault, cause):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder).resolve() / "model"
        small().fit(X, y).save(path)
        old = path.read_bytes()
        message = run_python(FAILING_SAVE.format(fault=fault), path)
        assert f"Cannot write {path}: {cause}. Nothing was changed." in message
        assert path.read_bytes() == old
        assert not (path.parent / ".model.saving").exists()


def test_a_bad_path_is_refused_before_the_solve(tmp_path):
    (tmp_path / "folder").mkdir()
    classifier = small().fit(X, y)
    with counting_factorisations() as spy:
        with pytest.raises(FileNotFoundError, match="folder does not exist"):
            classifier.save(tmp_path / "missing" / "model")
        with pytest.raises(OSError, match="it is a folder"):
            classifier.save(tmp_path / "folder")
    assert spy.call_count == 0
    assert not (tmp_path / "missing").exists()


def test_saving_over_the_file_that_a_model_was_lazily_loaded_from(tmp_path):
    path = tmp_path / "model"
    small(520).fit(X[:40], y[:40]).save(path)
    first, second = GramClassifier.load(path), GramClassifier.load(path)
    first.save(path)
    first.partial_fit(X[40:], y[40:]).save(path)
    assert GramClassifier.load(path).digest() == small(520).fit(X, y).digest()
    path.unlink()
    assert second.digest() == small(520).fit(X[:40], y[:40]).digest()


def test_a_save_keeps_links_and_permissions(tmp_path):
    path, link = tmp_path / "model", tmp_path / "latest"
    umask = os.umask(0o022)
    try:
        small().fit(X[:40], y[:40]).save(path)
    finally:
        os.umask(umask)
    assert stat.S_IMODE(path.stat().st_mode) == 0o644
    path.chmod(0o640)
    link.symlink_to(path)
    small().fit(X, y).save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert len(GramClassifier.load(path).classes_) == 4


def test_a_file_keeps_every_setting_but_the_back_end(tmp_path):
    settings = {"gamma": 2, "alpha": 3, "balance": 1, "encoder": "é", "random_state": 5}
    saved = small(scaling="standard", track_rows=False, backend="blas", **settings).fit(X, y)
    saved.save(tmp_path / "model")
    loaded = GramClassifier.load(tmp_path / "model")
    assert loaded.get_params() == saved.get_params() | {"backend": "auto"}
    np.testing.assert_array_equal(loaded.decision_function(X), saved.decision_function(X))


def test_predicting_from_a_file_reads_no_triangle_and_solves_nothing(tmp_path):
    small(keep_examples=True).fit(X, y).save(tmp_path / "model")
    opened, real_open = [], storage.safe_open

    def spying_open(*args, **kwargs):
        opened.append(mock.Mock(wraps=real_open(*args, **kwargs)))
        return opened[0]

    with mock.patch.object(storage, "safe_open", spying_open), counting_factorisations() as spy:
        classifier = GramClassifier.load(tmp_path / "model")
        assert classifier.score(X, y) > 0.9
    assert spy.call_count == 0
    assert mock.call("gram.0") not in opened[0].get_tensor.call_args_list
    assert mock.call("kept_directions") not in opened[0].get_tensor.call_args_list
    classifier.digest()
    assert mock.call("gram.0") in opened[0].get_tensor.call_args_list


def test_a_readout_replaces_a_readout_but_never_a_full_model(tmp_path):
    classifier = small().fit(X, y)
    classifier.save(tmp_path / "model")
    for _ in range(2):
        classifier.save(tmp_path / "small", readout_only=True)
    for export, arguments in ((classifier, [True]), (GramClassifier.load(tmp_path / "small"), [])):
        with pytest.raises(ValueError, match="would be lost"):
            export.save(tmp_path / "model", *arguments)
    assert GramClassifier.load(tmp_path / "model").has_learned(X, y).all()
