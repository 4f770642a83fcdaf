"""The library's messages as a command shows them: on stderr, with flags in place of keywords."""

import argparse
import logging
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

#: How the library names an option: `text_column`, `task="tags"` or `header=False`.
_KEYWORD = r'`(\w+)(?:=(?:"([^"`]*)"|([^`]+)))?`'
#: A user's name or text, which messages give as its `repr`.
_QUOTED = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
#: Either, set off as a word is. So a part of a path is no keyword, and an apostrophe no quote.
_WORD = re.compile(rf"(?<![^\s(\[])(?:{_KEYWORD}|{_QUOTED})(?=[.,;:?)\]]*(?:\s|$))")


class Messages(logging.Handler):
    def __init__(self, commands: Mapping[str, argparse.ArgumentParser]) -> None:
        super().__init__()
        self._commands = commands
        self._flags = {
            action.dest: action
            for command in commands.values()
            for action in command._actions
            if action.option_strings
        }

    def say(self, level: str, message: object) -> None:
        line = " ".join(part.strip() for part in str(message).splitlines() if part.strip())
        print(f"gram-mlx: {level}: {self.with_flags(line)}", file=sys.stderr)

    def emit(self, record: logging.LogRecord) -> None:
        print(self.with_flags(record.getMessage()), file=sys.stderr)

    def with_flags(self, message: str) -> str:
        return _WORD.sub(self._as_flag, message)

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Show the library's warnings, and what it logs, a line each."""
        log = logging.getLogger("gram_mlx")
        level = log.level
        log.setLevel(logging.INFO)
        log.addHandler(self)
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: self.say("warning", message)
                # Pillow's remarks name no file. A picture that cannot be used is reported by name.
                warnings.filterwarnings("ignore", module=r"PIL\.")
                yield
        finally:
            log.removeHandler(self)
            log.setLevel(level)

    def _as_flag(self, keyword: re.Match[str]) -> str:
        if keyword[1] is None:
            return keyword[0]
        action, value = self._flags.get(keyword[1]), keyword[2] or keyword[3]
        if (command := keyword[1].replace("_", "-")) in self._commands and value is None:
            return f"`{command}`"
        if action is None:
            return keyword[0]
        if action.nargs != 0:
            return f"{action.option_strings[0]} {value}" if value else action.option_strings[0]
        if isinstance(action, argparse.BooleanOptionalAction):
            return action.option_strings[value == "False"]
        # A switch such as --no-cache stands for only one of the two values.
        return action.option_strings[0] if value in (None, str(action.const)) else keyword[0]
