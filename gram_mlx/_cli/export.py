"""Write a small copy of a model that predicts the same, but cannot learn, or an ONNX graph."""

import argparse
from pathlib import Path

from gram_mlx._cli import _flags
from gram_mlx._cli._output import show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    parser.add_argument(
        "out", metavar="OUT", help="a new file, or an earlier export; *.onnx for ONNX"
    )
    parser.add_argument(
        "--with-encoder",
        action="store_true",
        help="write a folder that takes raw texts or pictures, in Python or Node",
    )
    parser.add_argument("--int8", action="store_true", help="store that encoder in 8 bits")
    _flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files

    _files.load(args).export(args.out, with_encoder=args.with_encoder, int8=args.int8)
    files = Path(args.out).iterdir() if args.with_encoder else [Path(args.out)]
    size = sum(path.stat().st_size for path in files if path.is_file())
    show({"bytes": size}, f"Wrote {args.out} ({size / 1e6:,.1f} MB).", args.json)
    return 0
