"""Learn across machines: each rank learns its shard, and `all_merge` sums the models."""

from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
from safetensors.numpy import load, save

from gram_mlx._engine.features.rows import Batch
from gram_mlx._engine.features.scaler import Scaler
from gram_mlx._engine.format import codec
from gram_mlx._engine.model.model import Model, require_room, warn_of_shared
from gram_mlx._engine.sums import ids
from gram_mlx._engine.sums.ledger import Ledger
from gram_mlx._engine.sums.row_buffer import RowBuffer
from gram_mlx._engine.sums.statistics import Statistics
from gram_mlx._engine.sums.totals import Totals
from gram_mlx._engine.sums.triangle import dtype_for
from gram_mlx._estimators.base import GramEstimator
from gram_mlx._system.encoder_tag import identity
from gram_mlx._system.hardware import usable_memory
from gram_mlx._system.peers import Peers, Report
from gram_mlx._system.settings import FROZEN

__all__ = ["all_merge"]

Estimator = TypeVar("Estimator", bound=GramEstimator)


def all_merge(classifier: Estimator, group: Any = None) -> Estimator:
    """Leave every rank of `group` with the joint model of all ranks' rows.

    Every rank must call this once, with the same settings. A rank may hold any labels, or be
    unfitted. If the models cannot merge, every rank raises ValueError; if a peer dies, the
    others raise ConnectionError. Either way the local model stays as it was. Kept examples
    are exchanged only if every rank has `keep_examples`, and their texts, cells and paths only if
    every rank has `keep_inputs`.

    Parameters
    ----------
    classifier : GramClassifier, GramTagger or GramRegressor
        This rank's model, changed in place.
    group : mlx.core.distributed.Group, optional
        By default, the group that `mlx.launch` started.

    Returns
    -------
    classifier
    """
    peers = Peers(group)
    reports = peers.agree(lambda: _report(classifier))
    fitted = [report for report in reports if "map" in report]
    if not fitted:
        raise ValueError("No rank has learned anything. Call partial_fit before all_merge.")
    _require_alike(reports)
    share_examples = all(report["keep_examples"] for report in reports)
    share_inputs = all(report["keep_inputs"] for report in reports)

    prepared: list[tuple[Model, bytes]] = []

    def prepare() -> Report:
        model = _local_model(classifier, fitted[0])
        totals, _ = model.summed("merge")
        parts = totals.kept.batches if share_examples else []
        if not share_inputs:
            parts = [replace(part, inputs=None) for part in parts]
        shared = replace(totals, kept=RowBuffer().plus(*parts))
        prepared.append((model, save(codec.pack_rows(shared, sorted(totals.sums)))))
        return {
            "rows": model.rows(),
            "columns": len(model.counts()),
            "descriptions": model.described_as(),
        }

    sizes = peers.agree(prepare)
    ((model, message),) = prepared
    ranks = [_unpacked(model, *pair) for pair in zip(sizes, peers.gather(message), strict=True)]
    ledger, shared = Ledger(model.task, model.settings.track_rows), 0
    for theirs in ranks:
        shared += ledger.shared_rows(theirs.ledger)
        ledger = ledger.plus(theirs.ledger)
    size, width = model.feature_map.weights.shape
    columns, rows = len(ledger.counts()), ledger.rows()
    peers.agree(lambda: require_room(size, width, columns, rows, usable_memory()))

    def summed(own: Totals, panels: list[np.ndarray]) -> Statistics:
        keys = sorted({key for theirs in ranks for key in theirs.sum_keys})
        zeros = np.zeros_like(own.total)
        total, *sums = peers.sum(np.array([own.total, *(own.sums.get(k, zeros) for k in keys)]))
        # A rank's own examples keep their inputs, even if those were not sent.
        parts = [own.kept.batches if at == peers.rank else [r.kept] for at, r in enumerate(ranks)]
        kept = ids.plus(RowBuffer(), list(chain(*parts)))
        joint = Totals(ledger, total, kept=kept).plus_sums(zip(keys, sums, strict=True))
        # Each rank's sums may fit in int32 when their total does not.
        panels = [peers.sum(panel.astype(dtype_for(rows), copy=False)) for panel in panels]
        warn_of_shared(shared)
        return Statistics(model.feature_map, joint, panels.copy)

    model.replace_statistics(summed)
    known = {name: value for report in reports for name, value in report.items()}
    names = {
        name: tuple(known[name]) for name in ("feature_names", "target_names") if name in known
    }
    model.configure(**names, columns=known.get("columns"))
    classifier._model = model
    return classifier


class _Rank(NamedTuple):
    ledger: Ledger
    sum_keys: list[Any]
    kept: Batch


def _unpacked(model: Model, sizes: Report, message: bytes) -> _Rank:
    arrays = load(message)
    header = sizes | {"task": model.task.name, "settings": model.settings.named(*FROZEN)}
    ledger, sum_keys = codec.unpack_index(header, arrays.__getitem__)
    if "kept_steps" in arrays:
        return _Rank(ledger, sum_keys, codec.unpack_kept(ledger, arrays.__getitem__))
    return _Rank(ledger, sum_keys, Batch.empty(model.feature_map.width))


def _report(classifier: GramEstimator) -> Report:
    """What the other ranks must know of this one before any sums are sent."""
    is_fitted = hasattr(classifier, "_model")
    settings = classifier._unchanged().settings if is_fitted else classifier._settings()
    report = settings.named(*FROZEN) | {
        "task": classifier._task.name,
        "encoder": identity(settings.encoder),
        "keep_examples": settings.keep_examples,
        "keep_inputs": False,
    }
    if not is_fitted and classifier.scaling == "auto":  # It takes that of the other ranks.
        del report["scaling"]
    if is_fitted:
        model = classifier._model
        feature_map, scaler = model.feature_map, model.feature_map.scaler
        report |= {
            "keep_inputs": model.settings.keep_inputs,
            "width": feature_map.width,
            "scaler": scaler and [scaler.mean.tolist(), scaler.gain.tolist()],
            "map": feature_map.fingerprint.hex(),
        }
        for name in ("feature_names", "target_names", "columns"):
            if value := getattr(model, name):
                report[name] = value
    return report


def _require_alike(reports: list[Report]) -> None:
    first: dict[str, tuple[int, Any]] = {}
    for rank, report in enumerate(reports):
        for name, value in report.items():
            other_rank, other = first.setdefault(name, (rank, value))
            if name not in ("keep_examples", "keep_inputs") and value != other:
                raise ValueError(
                    f"Cannot merge: {name} is {value!r:.60} on rank {rank} and {other!r:.60} on "
                    f"rank {other_rank}. Give all ranks the same settings, encoder and scaler pool."
                )


def _local_model(classifier: GramEstimator, report: Report) -> Model:
    """This rank's model. An unfitted rank builds an empty one like that of `report`."""
    if hasattr(classifier, "_model"):
        return classifier._current()
    scaler = report["scaler"] and Scaler(*map(np.array, report["scaler"]))
    settings = classifier._settings(report["scaling"])
    model = Model.create(settings, report["width"], scaler, classifier._task)
    if model.feature_map.fingerprint.hex() != report["map"]:
        raise ValueError("its seed gives another feature map. Load the same model on every rank.")
    return model
