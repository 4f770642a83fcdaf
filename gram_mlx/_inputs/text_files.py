"""The lines of a text file, in whatever encoding it was saved."""

import codecs
import json
from collections.abc import Iterator

MAX_FIELD = 1_000_000  # characters; a sentence encoder reads only the first few thousand
MAX_LINE = 16_000_000
WINDOWS = "cp1252"


def find_encoding(path: str) -> str:
    """UTF-16 or UTF-32 by the first bytes, else UTF-8 if the file is that, else Windows-1252."""
    with open(path, "rb") as file:
        block = file.read(1 << 20)
        encoding = json.detect_encoding(block)  # byte-order marks, and the zeros of UTF-16
        if encoding != "utf-8":
            return encoding
        # Up to its first accent a Windows file is the same as UTF-8, so that accent decides.
        while block and block.isascii():
            block = file.read(1 << 20)
        block += file.read(3)
    try:
        codecs.getincrementaldecoder("utf-8")().decode(block, final=len(block) < 1 << 20)
    except UnicodeDecodeError as error:
        if block[: error.start].isascii():
            return WINDOWS
    return "utf-8"


def read_lines(path: str, encoding: str) -> Iterator[str]:
    """Each line with a plain newline, or an error that names the first one that is not text."""
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"there is no text encoding {encoding!r}. Try utf-8 or cp1252.") from None
    # Undecodable bytes become NUL, so that one check finds them and knows their line.
    with open(path, encoding=encoding, errors="gram_mlx.nul") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
            if "\0" in line:
                raise ValueError(
                    f"{path}, line {number}, is not {encoding} text. Save the table as UTF-8 CSV, "
                    "or name its encoding with --encoding."
                )
            if len(line) > MAX_LINE:
                raise ValueError(
                    f"{path}, line {number}, has more than {MAX_LINE:,} characters. "
                    "A table needs one row a line."
                )
            # Files joined with cat have a byte-order mark at each seam, and DOS ends with Ctrl-Z.
            yield line.removeprefix("\ufeff").removesuffix("\x1a")


codecs.register_error("gram_mlx.nul", lambda error: ("\0", getattr(error, "end", 0)))
