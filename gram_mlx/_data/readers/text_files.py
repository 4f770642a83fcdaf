"""A file that may be compressed, and its text in whatever encoding it was saved."""

import bz2
import gzip
import io
import lzma
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any

from gram_mlx._system.errors import InputWarning

MAX_FIELD = 1_000_000  # characters; a sentence encoder reads only the first few thousand
MAX_LINE = 16_000_000
MAX_SHEET_ROWS = 1_048_576  # Excel's own limit. It may save all of them, though they are empty.
MAX_BLANK = 64_000_000  # characters of empty lines in a row
UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# With more to choose from, short Western text passes for another code page or for bare UTF-16.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


class TooLargeError(Exception):
    """A limit is passed while a library reads. Its message ends a sentence about the file."""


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
        with open(self.path, "rb") as file:
            try:
                yield self.unpack(file) if self.unpack else file
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise ValueError(f"{self.name} is damaged ({error}). Copy it again.") from error

    @contextmanager
    def reporting_damage(self) -> Iterator[None]:
        """Turn whatever a library raises into a ValueError that names the file."""
        try:
            yield
        except MemoryError:
            raise
        except TooLargeError as error:
            raise ValueError(f"{self.name} {error}") from None
        except Exception as error:  # the libraries have no one class for a damaged file
            raise ValueError(
                f"{self.name} is damaged, locked with a password, or not what its suffix says "
                f"({error}). Save it again."
            ) from error

    @cached_property
    def encoding(self) -> str:
        if self._encoding:
            return self._encoding
        import charset_normalizer

        # It decodes the whole sample, but is to judge the tidiness of one character only:
        # a table of emoji or of symbols is text too.
        best = charset_normalizer.from_bytes(
            self._sample(), steps=1, chunk_size=1, threshold=1e9, cp_isolation=ENCODINGS
        ).best()
        if best is None:
            raise self._not_text("")
        if best.encoding == "cp1252" and not str(best).isascii():
            word = next(filterfalse(str.isascii, str(best).replace("\n", " ").split(" ")))
            warnings.warn(
                f"{self.name} is not UTF-8 and is read as Windows-1252, as in {word[:60]!r}. "
                "If that looks wrong, name its encoding with `encoding`.",
                InputWarning,
                stacklevel=2,
            )
        return best.encoding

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

    def _sample(self) -> bytes:
        """The first block and some later ones that are not ASCII, ending between characters."""
        with self.open() as file:
            blocks = islice(iter(lambda: file.read(1 << 16), b""), 4096)
            sample = b"".join([next(blocks, b""), *islice(filterfalse(bytes.isascii, blocks), 3)])
            ends = range(len(sample), 0, -4) if file.read(1) else ()
        return sample[: next((end for end in ends if sample[end - 1] < 128), None)]

    def check_blanks(self, first_line: int, lines: int, characters: int) -> None:
        """A small compressed file can hold gigabytes of empty lines."""
        if lines > MAX_SHEET_ROWS or characters > MAX_BLANK:
            raise ValueError(
                f"{self.name} has more than {MAX_SHEET_ROWS:,} empty lines in a row, or "
                f"{MAX_BLANK:,} characters of them, from line {first_line:,}. Remove them."
            )

    def holds_nul(self, line: int) -> ValueError:
        return self._not_text(f" (line {line} holds a NUL, as utf-16-le and utf-16-be do)")

    def _not_text(self, detail: str) -> ValueError:
        return ValueError(
            f"{self.name} is not text in one encoding{detail}. Save it as UTF-8, or name its "
            "encoding with `encoding`."
        )
