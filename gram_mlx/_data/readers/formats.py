"""Which module reads an input, by its suffix.

A format of table is a function from a file to a `Grid`, of which `TableSource` makes examples.
The other formats are each a `Source` of their own.
"""

import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable
from contextlib import nullcontext

from gram_mlx._data.readers import csv, excel, fasttext, json, labelling_tools, parquet
from gram_mlx._data.readers.arrays import ArraySource
from gram_mlx._data.readers.examples import Source
from gram_mlx._data.readers.folders import FolderSource
from gram_mlx._data.readers.grids import Grid, GridReader
from gram_mlx._data.readers.options import Options
from gram_mlx._data.readers.tables import TableSource
from gram_mlx._data.readers.text_files import UNPACKERS, File
from gram_mlx.encoders._kinds import KINDS


def _plain_text(file: File, options: Options) -> Grid:
    is_fasttext = not options.delimiter and fasttext.recognises(file)
    return (fasttext.read if is_fasttext else csv.read)(file, options)


TABLES: dict[str, GridReader] = {
    **dict.fromkeys([".csv", ".tsv"], csv.read),
    **dict.fromkeys([".txt", ".data", ".train", ".valid", ".test"], _plain_text),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], json.read),
    **dict.fromkeys([".xlsx", ".xlsm"], excel.read),
    ".parquet": parquet.read,
}
ARRAYS = (".npz", ".npy", ".safetensors")
#: Each is given the reader of tables, for labels that are in a table beside it.
SOURCES: dict[str, Callable[[File, Options, GridReader], Source]] = {
    **dict.fromkeys(ARRAYS, ArraySource),
    **{suffix: FolderSource for kind in KINDS.values() for suffix in kind.suffixes},
}
#: The first bytes by which a pipe's format is known.
STARTS = {b"PAR1": ".parquet", b"PK\x03\x04": ".xlsx", b"\x93NUMPY": ".npy"}


def open_source(path: str, options: Options) -> Source:
    """The reader for ``path``. "-" is standard input."""
    may_be_text = " " in path or (options.expected.kind == "text" and path != "-")
    if may_be_text and is_like_no_file(path):
        raise ValueError(f"there is no file {path[:60]!r}. If it is a text, give `literal=True`.")
    if path != "-":
        os.stat(path)  # a mistyped name is reported as missing, whatever its suffix
    file = File(path, options.encoding)
    if path != "-" and os.path.isdir(path):
        return FolderSource(file, options, open_grid)
    if path == "-" or not os.path.isfile(path) or path.startswith(("/dev/fd/", "/dev/std")):
        file = _saved(path, options)
    if file.suffix in SOURCES and not file.unpack:
        return SOURCES[file.suffix](file, options, open_grid)
    return TableSource(file.name, open_grid(file, options), options)


def open_grid(file: File, options: Options) -> Grid:
    read = TABLES.get(file.suffix or (".txt" if file.unpack else ""))
    # A workbook is packed already. So is Parquet, but pandas names its compression in the suffix.
    if read is None or (file.unpack and read is excel.read):
        nouns = ", ".join(f"a {kind.noun}" for kind in KINDS.values() if kind.suffixes)
        raise ValueError(
            f"{file.name} is not a kind of input that can be read. Give {nouns}, a folder of "
            f"those, or a file ending in {', '.join([*TABLES, *ARRAYS])}. Those of text may be "
            f"compressed ({', '.join(UNPACKERS)})."
        )
    return labelling_tools.from_table(file.name, read(file, options), options)


def is_a_sentence(given: object, options: Options) -> bool:
    """Whether an input is a text to predict, which then needs no `literal=True`."""
    is_possible = options.expected.kind == "text" and options.labels == "ignored"
    return is_possible and isinstance(given, str) and " " in given and is_like_no_file(given)


def is_like_no_file(name: str) -> bool:
    return not (os.path.lexists(name) or re.search(r"/|\.\w{1,11}$", name))


def _saved(path: str, options: Options) -> File:
    """A pipe as a private file, since an input is read once to check it and once to use it."""
    file = File("stdin" if path == "-" else path, options.encoding)
    descriptor, file.path = tempfile.mkstemp(prefix="gram-mlx-")
    weakref.finalize(file, os.unlink, file.path)
    with open(descriptor, "w+b") as copy:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as pipe:
            shutil.copyfileobj(pipe, copy)
        copy.seek(0)
        start = copy.read(64)
    if start.startswith(b"\x1f\x8b"):
        file.unpack = UNPACKERS[".gz"]
    for magic, suffix in STARTS.items():
        if start.startswith(magic):
            file.suffix = ".npz" if b".npy" in start else suffix
    if not file.suffix:
        with file.text() as text:
            is_json = re.match(r'[\s\ufeff]*(\[\s*)?\{\s*"', text.read(1000))
        file.suffix = ".json" if is_json else ".txt"
    return file
