"""The ``gram-mlx`` command. `arguments` declares each command, and names what runs it."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from gram_mlx._cli.arguments import parse
from gram_mlx._cli.messages import Messages

FAILED = 1
# As a shell reports a process that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. A user's mistake is one line on stderr."""
    args = parse(argv)
    messages = Messages(args.commands)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Whatever the locale: a label that it cannot spell must not fail a finished command.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with messages.shown():
            module, name = args.run.split(".")
            status = getattr(import_module(f"{__name__}.{module}"), name)(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("gram-mlx: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout again as it exits, and would report the same closed pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        messages.say("error", f"{place}{error.strerror or error}")
        return FAILED
    except MemoryError as error:
        messages.say("error", str(error) or "out of memory")
        return FAILED
    except (ValueError, ImportError, RuntimeError) as error:  # the last is a device's
        messages.say("error", error)
        return FAILED
    return status or 0
