"""The class-incremental experiment: the Gram learner beside its joint fit and other heads."""

import os
import shlex
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gram_mlx import __version__
from gram_mlx._engine import kernels
from gram_mlx._system import hardware
from gram_mlx._system.extras import MissingExtraError
from gram_mlx.experiment import _data, _plots, _report, _settings
from gram_mlx.experiment._record import FILE_NAME, FORMAT_VERSION, Checkpoint, Progress, Record
from gram_mlx.experiment._trial import Trial

__all__ = ["redraw", "run"]


def run(
    features: _data.Features = None,
    *,
    out: str | os.PathLike[str],
    preset: str = "default",
    n_components: int | None = None,
    tasks: int | Iterable[int] | None = None,
    seeds: int = 3,
    progress: bool = True,
    class_order: _settings.ClassOrder = None,
    blurry: int = 0,
    orders: int = _settings.ORDERS,
    baselines: str | Iterable[str] = (),
    backend: str = "auto",
    figures: str | Iterable[str] = "png",
) -> dict[str, Any]:
    """Run the class-incremental experiment, and return what it writes to ``metrics.json``.

    An interrupted run goes on from its last finished stage when it is called again with the same
    features, settings and folder.

    Parameters
    ----------
    features : path, mapping or None
        An ``.npz`` file, or a mapping of arrays, with ``x_train``, ``y_train``, ``x_test`` and
        ``y_test``; or with ``x`` and ``y``, of which a fifth of each class becomes the test set.
        An optional ``classes`` names integer labels. ``task_train``, and optionally
        ``task_test``, or with ``x`` just ``task``, give each row's task, such as its domain.
        None means scikit-learn's digits.
    out : path
        The folder for ``metrics.json``, ``report.md``, ``accuracy_matrix.csv`` and ``table.tex``,
        which are written after every seed, and with the ``plot`` extra for the figures. They
        replace those of an earlier run.
    preset : {"default", "original"}
        The classifier's default settings, or those of the original protocol.
    n_components : int, optional
        R, the number of random features: 10,000, or 1,000 on the digits.
    tasks : int or sequence of int, optional
        How many tasks there are, or how many classes each has, such as ``[50, 25, 25]``.
        By default ten equal ones, or fewer to keep two classes a task.
    seeds : int
        How many times to repeat everything, with the seeds 0, 1, ...
    progress : bool
        Whether to show progress on stderr.
    class_order : int, path or sequence, optional
        One order of the classes for all seeds: that of a seed such as the usual 1993, or a file
        or sequence that lists each class by label or name. By default each seed draws its own.
    blurry : int
        The percentage of each class's training rows that come in other tasks than its own.
    orders : int
        In how many orders each seed teaches the tasks. After the first seed, the Gram learner
        takes only two of them.
    baselines : str or sequence of str
        Further arms: any of "ranpac", "acil", "slda" and "logistic", or "all".
    backend : {"auto", "native", "mlx", "blas"}
        The Gram learner's back end. It changes the time, and no result.
    figures : str or sequence of str
        The formats of the figures: any of "png", "pdf" and "svg", or "all".

    Returns
    -------
    dict
        The data's description, the settings, the machine, and every arm's figures by seed.

    Raises
    ------
    ValueError, OSError
        For unusable features, settings or folder, before anything is run or written.
    """
    folder = Path(out)
    _check_writable(folder)
    data = _data.load(features)
    if n_components is None:
        n_components = _settings.DIGITS_COMPONENTS if features is None else _settings.COMPONENTS
    settings = _settings.plan(
        data,
        n_components=n_components,
        preset=preset,
        tasks=tasks,
        class_order=class_order,
        blurry=blurry,
        seeds=seeds,
        orders=orders,
        baselines=baselines,
        backend=backend,
    )
    formats = _settings.chosen("figure format", figures, _plots.FORMATS)
    record = _run_seeds(data, settings, folder, progress)
    try:
        _plots.draw(record, folder, formats)
    except MissingExtraError as error:
        command = ["gram-mlx", "experiment", "--redraw", "--out", str(folder)]
        if formats != ["png"]:
            command += ["--figures", ",".join(formats)]
        print(f"No pictures: {error}\nThen draw them with: {shlex.join(command)}", file=sys.stderr)
    return dict(record)


def redraw(out: str | os.PathLike[str], *, figures: str | Iterable[str] = "png") -> dict[str, Any]:
    """Make the report, tables and figures of a run again, from its ``metrics.json`` alone.

    Parameters
    ----------
    out : path
        The folder that the run wrote to, with this release or an earlier one.
    figures : str or sequence of str
        Any of "png", "pdf" and "svg", or "all". They need the ``plot`` extra.

    Returns
    -------
    dict
        What ``metrics.json`` holds.
    """
    folder = Path(out)
    formats = _settings.chosen("figure format", figures, _plots.FORMATS)
    record = Record.read(folder)
    try:
        texts = _report.files(record)
    except (LookupError, TypeError) as error:
        raise ValueError(
            f"{folder / FILE_NAME} is incomplete ({error!r}). Run the experiment again."
        ) from error
    _plots.draw(record, folder, formats)
    _write(texts, folder)
    return dict(record)


def _run_seeds(
    data: _data.Dataset, settings: _settings.Settings, folder: Path, progress: bool
) -> Record:
    say = Progress(progress).say
    work = len(data.y_train) * settings.n_components**2 / 2  # of one pass over the rows
    backend = kernels.select(settings.backend, work).name
    if not data.split_given:
        say(f"{data.name} has no test set: testing on a fifth of each class")
    for shots in settings.shots_left_out:
        say(f"leaving out {shots} examples a class: a class has fewer")
    record = Record(
        experiment_format=FORMAT_VERSION, data=data.describe(), settings=asdict(settings)
    )
    record.update(environment=hardware.describe() | {"backend": backend}, seeds=[])
    identity = asdict(settings) | {"features": data.fingerprint(), "release": __version__}
    for name in ("seeds", "orders", "baselines"):  # These add stages, but change no result.
        del identity[name]
    checkpoint = Checkpoint(folder, identity, say)
    scaled = data.scaled(settings.scaling)
    for seed in range(settings.seeds):
        shown = Progress(progress, prefix=f"seed {seed} ({seed + 1} of {settings.seeds}): ")
        record["seeds"].append(Trial(data, scaled, settings, seed, shown).run(checkpoint))
        record.write(folder)
        _write(_report.files(record), folder)
        _plots.remove(folder)  # Figures of an earlier run would be taken for this one's.
    checkpoint.finish()
    return record


def _write(texts: dict[str, str], folder: Path) -> None:
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")


def _check_writable(folder: Path) -> None:
    """Find out now, and not after the first seed, without making the folder."""
    nearest = next(path for path in [folder, *folder.absolute().parents] if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise type(error)(
            f"cannot write the results to {folder} ({nearest}: {error.strerror}). "
            "Name a folder that you can write to."
        ) from error
