"""Check that each back end on this machine is exact, and how fast it is."""

import argparse
from typing import Any

from gram_mlx._cli.output import show
from gram_mlx._doctor import examine
from gram_mlx._system.wording import table

_HEADER = ("", "R", "features, rows/s", "accumulation, rows/s", "solve, s", "predict, rows/s")


def run(args: argparse.Namespace) -> int:
    report = examine()
    show(report, in_words(report), args.json)
    return 0 if report["ok"] else 1


def in_words(report: dict[str, Any]) -> str:
    hardware, backends, checks = report["hardware"], report["backends"], report["checks"]
    lines = [
        "{processor}, {cores} cores, {memory_gb} GB, {system}".format(**hardware),
        ", ".join(f"{name} {version}" for name, version in hardware["versions"].items()),
        *(f"{name} on {each['device']}: {_verdict(each)}" for name, each in backends.items()),
        *(f"{name} on {each['device']}: {_outcome(each)}" for name, each in checks.items()),
        *(f"{name}: {reason}" for name, reason in report["absent"].items()),
        *(f"Warning: {warning}" for warning in report["warnings"]),
    ]
    rates = [[name, *_rates(each)] for name, each in backends.items() if "phases" in each]
    lines += ["", table([[*_HEADER, "factor"], *rates], right=range(1, len(_HEADER))), ""]
    large = " for large jobs, and the CPU for small ones" if report["auto"] == "mlx" else ""
    return "\n".join([*lines, f'backend="auto" uses {report["auto"]}{large}'])


def _outcome(check: dict[str, Any]) -> str:
    if "error" in check:
        return f"FAILED: {check['error']}"
    gap = f"{check['difference']:.0e} from the CPU"
    return f"ok, {gap}" if check["ok"] else f"WRONG, {gap}"


def _verdict(backend: dict[str, Any]) -> str:
    if "error" in backend:
        return backend["error"]
    if not backend["exact"]:
        return "WRONG DIGEST, do not use it"
    if not backend.get("same_answers", True):
        return "golden digest ok, but OTHER WEIGHTS OR LABELS than BLAS gives, so do not use it"
    instructions = backend.get("instruction_set")
    return f"golden digest ok, with {instructions}" if instructions else "golden digest ok"


def _rates(backend: dict[str, Any]) -> list[str]:
    cells = [
        f"{phase['seconds']:.2f}" if name == "solve" else f"{phase['rows_per_second']:,}"
        for name, phase in backend["phases"].items()
    ]
    return [f"{backend['n_components']:,}", *cells, backend["solver"]]
