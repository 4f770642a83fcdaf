"""Check that each back end on this machine is exact, and how fast it learns."""

import argparse
import json
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> int:
    from .._doctor import examine

    report = examine()
    print(json.dumps(report, indent=2) if args.json else _in_words(report))
    return 0 if report["ok"] else 1


def _in_words(report: dict[str, Any]) -> str:
    hardware = report["hardware"]
    lines = [
        "{processor}, {cores} cores, {memory_gb} GB, {system}".format(**hardware),
        ", ".join(f"{name} {version}" for name, version in hardware["versions"].items()),
    ]
    for name, backend in report["backends"].items():
        verdict = "golden digest ok" if backend["exact"] else "WRONG DIGEST, do not use it"
        result = backend.get("error") or (
            f"{verdict}; {backend['rows_per_second']:,} rows/s at R = {backend['n_components']:,}"
        )
        lines.append(f"{name} on {backend['device']}: {result}")
    if "mlx" not in report["backends"]:
        lines.append("mlx: not installed. On Linux it comes with the cpu, cuda12 or cuda13 extra.")
    lines.append(f'backend="auto" uses {report["auto"]}')
    return "\n".join(lines)
