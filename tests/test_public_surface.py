"""Programs written against a release keep working: every public name, argument and flag is pinned.

fixtures/public.txt may gain lines, and a call may gain optional arguments. Nothing may go.
"""

import argparse
import dataclasses
import importlib
import inspect
import pkgutil
from pathlib import Path

import gram_mlx
from gram_mlx._cli import build_parser
from gram_mlx._engine.features.feature_map import FeatureMap

PINNED = Path(__file__).parent / "fixtures" / "public.txt"


def call(name, function):
    signature = inspect.signature(function)
    plain = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return f"{name}{inspect.Signature([p for p in plain if p.name != 'self'])}"


def python_surface():
    yield call("feature_map_.transform", FeatureMap.transform)
    inner = [f"gram_mlx.{m.name}" for m in pkgutil.iter_modules(gram_mlx.__path__)]
    for module in map(importlib.import_module, ["gram_mlx", *(m for m in inner if "._" not in m)]):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            if dataclasses.is_dataclass(thing):
                fields = [field.name for field in dataclasses.fields(thing)]
                yield from (f"{path}.{field}" for field in fields if field[0] != "_")
            elif isinstance(thing, type) and issubclass(thing, Exception):
                fields = []
                yield f"{path}({thing.__base__.__name__})"
            else:
                fields = []
                yield call(path, thing)
            ours = [c for c in getattr(thing, "__mro__", ()) if c.__module__.startswith("gram_mlx")]
            for member in sorted({key for c in ours for key in vars(c) if key[0] != "_"}):
                value = getattr(thing, member, None)
                # scikit-learn's metadata routing adds the requests.
                if member in fields or member.endswith("_request"):
                    continue
                yield call(f"{path}.{member}", value) if callable(value) else f"{path}.{member}"


def command_surface():
    parser = build_parser()
    (commands,) = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    for name, command in commands.choices.items():
        for action in command._actions[1:]:
            shown = " ".join(action.option_strings) or action.metavar
            takes = {0: "", None: " one", "?": " optional", "+": " many", "*": " any"}[action.nargs]
            choices = "".join(f" {choice}" for choice in action.choices or ())
            needed = " required" * bool(action.option_strings and action.required)
            yield f"gram-mlx {name} {shown}{takes}{choices}{needed}"


def test_the_public_surface_is_the_pinned_one():
    assert [*python_surface(), *command_surface()] == PINNED.read_text().splitlines()


if __name__ == "__main__":  # After adding a public name: check that the diff only adds.
    PINNED.write_text("".join(f"{line}\n" for line in [*python_surface(), *command_surface()]))
