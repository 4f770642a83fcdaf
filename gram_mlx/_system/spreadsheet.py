"""Users' text in a CSV that we write stays text."""

import re
from typing import Any

_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


def cell(value: Any) -> Any:
    """A spreadsheet runs a CSV cell that starts like a formula. An apostrophe keeps it text."""
    if not isinstance(value, str) or _NUMBER.fullmatch(value):
        return value
    value = value.replace("\r", "\n")  # older csv modules leave a lone CR unquoted, ending the row
    # A text that looks escaped is escaped too, so that reading a sheet can take one apostrophe off.
    return f"'{value}" if _FORMULA.match(value) else value


def unescaped(text: str) -> str:
    """The text that `cell` was given."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
