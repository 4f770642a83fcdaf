"""A call of a `Learner` method as JSON, for the journal, and how to make it."""

import base64
import datetime
import os
from typing import Any

import numpy as np

from gram_mlx import Files, Learner
from gram_mlx._learner.results import Change, Suggestion
from gram_mlx._system.journal import Journal

#: A method's name and its arguments. `learn` also takes, for a pool's examples, their `sources`,
#: whether each was drawn at `random`, and the `roles` of a new model's columns.
Call = tuple[str, dict[str, Any]]


def packed(call: Call, journal: Journal) -> dict[str, Any]:
    method, arguments = call
    if examples := arguments.get("examples"):
        arguments = arguments | {"examples": [_pack(item, journal) for item in examples]}
    return {"method": method, "arguments": arguments}


def make(learner: Learner, call: dict[str, Any], journal: Journal) -> Change:
    """Make a packed call. A request and its replay both come here, and so give the same model."""
    arguments = dict(call["arguments"])
    if examples := arguments.get("examples"):
        arguments["examples"] = [_unpack(kind, value, journal) for kind, value in examples]
    random, roles = arguments.pop("random", None), arguments.pop("roles", None)
    sources = arguments.pop("sources", None) or [None] * len(random or ())
    if roles:  # This is never replayed, and the Learner remembers which rows it suggested.
        arguments["examples"] = Files(arguments["examples"], roles=roles)
    elif random:
        arguments["examples"] = [
            Suggestion(name, arguments["examples"][at], None, random[at], source=sources[at])
            for at, name in enumerate(arguments["ids"])
        ]
    return getattr(learner, call["method"])(**arguments) or Change()


def _pack(item: Any, journal: Journal) -> tuple[str, Any]:
    """An example, or a cell of one, as its type and a value that JSON can hold."""
    match item:
        case dict():
            return "cells", {name: _pack(cell, journal) for name, cell in item.items()}
        case os.PathLike():
            return "file", [os.path.abspath(item), journal.copy(item)]
        case bytes():
            return "bytes", base64.b64encode(item).decode()
        case np.ndarray():
            return "vector", base64.b64encode(item.astype("<f8").tobytes()).decode()
        case np.generic():
            return _pack(item.item(), journal)
        case datetime.date():
            return "time" if isinstance(item, datetime.datetime) else "date", item.isoformat()
    return "plain", item if isinstance(item, str | int | float | list | None) else str(item)


def _unpack(kind: str, value: Any, journal: Journal) -> Any:
    match kind:
        case "cells":
            return {name: _unpack(cell[0], cell[1], journal) for name, cell in value.items()}
        case "file":
            return journal.original(*value)
        case "bytes":
            return base64.b64decode(value)
        case "vector":
            return np.frombuffer(base64.b64decode(value), "<f8")
        case "time":
            return datetime.datetime.fromisoformat(value)
        case "date":
            return datetime.date.fromisoformat(value)
    return value
