"""A file that may be compressed, and its text in whatever encoding it was saved."""

import bz2
import gzip
import io
import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from gram_mlx._data.readers.examples import warn

MAX_LINE = 16_000_000
MAX_SHEET_ROWS = 1_048_576  # Excel's own limit. It may save all of them, though they are empty.
MAX_BLANK = 64_000_000  # characters of empty lines in a row
UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
MAX_EXAMINED = 1 << 23  # bytes from which the encoding is told
MAX_HELD = 1 << 20  # bytes of a file that is read from the disk only once


class TooLargeError(Exception):
    """A limit is passed while a library reads. Its message ends a sentence about the file."""


@contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    """Turn whatever a library raises into a ValueError that names the file."""
    try:
        yield
    except (MemoryError, FileNotFoundError, IsADirectoryError, PermissionError):
        raise
    except TooLargeError as error:
        raise ValueError(f"{name} {error}") from None
    except Exception as error:  # the libraries have no one class for a damaged file
        raise ValueError(
            f"{name} is damaged, locked with a password, or not what its suffix says ({error}). "
            "Save it again."
        ) from error


class File:
    """``name`` is for messages, and its ``suffix`` is the one before any .gz."""

    def __init__(self, name: str, encoding: str | None = None):
        self.name = self.path = name
        self.suffix = Path(name).suffix.lower()
        self.unpack = UNPACKERS.get(self.suffix)
        if self.unpack:
            self.suffix = Path(Path(name).stem).suffix.lower()
        self._encoding = encoding

    @contextmanager
    def open(self) -> Iterator[Any]:
        with open(self.path, "rb") if self._held is None else io.BytesIO(self._held) as file:
            try:
                yield self.unpack(file) if self.unpack else file
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise ValueError(f"{self.name} is damaged ({error}). Copy it again.") from error

    @cached_property
    def _held(self) -> bytes | None:
        return Path(self.path).read_bytes() if os.path.getsize(self.path) <= MAX_HELD else None

    @cached_property
    def encoding(self) -> str:
        if self._encoding:
            return self._encoding
        import chardet

        with self.open() as file:
            data = file.read(MAX_EXAMINED)
        era = chardet.EncodingEra.MODERN_WEB
        found = chardet.detect(data, encoding_era=era, max_bytes=MAX_EXAMINED)["encoding"]
        if found in (None, "ascii"):  # If the rest is not UTF-8, decoding it is an error.
            return "utf-8"
        if not found.lower().startswith("utf"):
            warn(
                f"{self.name} is not UTF-8, and is read as {found}. If its accents look wrong, "
                "name its encoding with `encoding`."
            )
        return found

    @contextmanager
    def text(self) -> Iterator[io.TextIOWrapper]:
        encoding = self.encoding
        with self.open() as file:
            try:
                with io.TextIOWrapper(file, encoding) as text:
                    yield text
            except LookupError:
                raise ValueError(f"there is no text encoding {encoding!r}. Try cp1252.") from None
            except UnicodeError as error:
                raise self._not_text(f" ({error})") from None

    def lines(self) -> Iterator[str]:
        with self.text() as text:
            last_filled = blank_characters = 0
            for number, line in enumerate(iter(partial(text.readline, MAX_LINE + 1), ""), 1):
                if "\0" in line:
                    raise self.holds_nul(number)
                if len(line) > MAX_LINE:
                    raise ValueError(
                        f"{self.name}, line {number}, has more than {MAX_LINE:,} characters. "
                        "A table needs one row a line."
                    )
                if line.lstrip(' \t\n,;|"'):
                    last_filled, blank_characters = number, 0
                else:
                    blank_characters += len(line)
                    self.check_blanks(last_filled + 1, number - last_filled, blank_characters)
                # Files joined with cat have a byte-order mark at each seam. DOS ends with Ctrl-Z.
                yield line.removeprefix("\ufeff").removesuffix("\x1a")

    def check_blanks(self, first_line: int, lines: int, characters: int) -> None:
        """A small compressed file can hold gigabytes of empty lines."""
        if lines > MAX_SHEET_ROWS or characters > MAX_BLANK:
            raise ValueError(
                f"{self.name} has more than {MAX_SHEET_ROWS:,} empty lines in a row, or "
                f"{MAX_BLANK:,} characters of them, from line {first_line:,}. Remove them."
            )

    def holds_nul(self, line: int) -> ValueError:
        return self._not_text(f" (line {line} holds a NUL)")

    def _not_text(self, detail: str) -> ValueError:
        return ValueError(
            f"{self.name} is not text in one encoding{detail}. Save it as UTF-8, or name its "
            "encoding with `encoding`, such as cp1252."
        )
