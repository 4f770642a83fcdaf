"""A program that follows the manual keeps working: the names, arguments and flags that it shows.

Each line of fixtures/public.txt is a name, then its arguments or flags. Take one out only with an
upgrade step in CHANGELOG.md. Run this file to pin what the manual has gained.
"""

import argparse
import dataclasses
import importlib
import inspect
import pkgutil
import re

from support import ROOT

import gram_mlx
from gram_mlx._cli.arguments import build_parser
from gram_mlx._engine.features.feature_map import FeatureMap

PINNED = ROOT / "tests" / "fixtures" / "public.txt"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("**/*.md"))]
PAGES = [page for page in PAGES if "results" not in page.relative_to(ROOT).parts]


def arguments(function):
    """Those that can be given by position come first, in their order, and end in a comma."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return [p.name + ("" if p.kind is p.KEYWORD_ONLY else ",") for p in named]


def python_surface():
    """Each public name, with its arguments."""
    found = {"feature_map_.transform": arguments(FeatureMap.transform)}
    inner = [f"gram_mlx.{m.name}" for m in pkgutil.iter_modules(gram_mlx.__path__)]
    for module in map(importlib.import_module, ["gram_mlx", *(m for m in inner if "._" not in m)]):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            ours = [c for c in getattr(thing, "__mro__", ()) if c.__module__.startswith("gram_mlx")]
            members = {key for c in ours for key in vars(c)}
            if dataclasses.is_dataclass(thing):
                members |= {field.name for field in dataclasses.fields(thing)}
                found[path] = []
            else:
                is_error = isinstance(thing, type) and issubclass(thing, Exception)
                found[path] = [] if is_error else arguments(thing)
            for member in sorted(members):
                # scikit-learn's metadata routing adds the requests.
                if not member.startswith("_") and not member.endswith("_request"):
                    value = getattr(thing, member, None)
                    found[f"{path}.{member}"] = arguments(value) if callable(value) else []
    return found


def command_surface():
    """Each command, with its flags."""
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    return {
        name: [flag for action in command._actions[1:] for flag in action.option_strings]
        for name, command in commands.choices.items()
    }


def surface():
    return python_surface() | {f"gram-mlx:{name}": x for name, x in command_surface().items()}


def test_what_the_manual_showed_is_still_there():
    real = surface()
    for name, *pinned in map(str.split, PINNED.read_text().splitlines()):
        assert name in real
        positional = [word for word in pinned if word.endswith(",")]
        assert real[name][: len(positional)] == positional, name
        assert set(pinned) <= {*real[name], *(word.rstrip(",") for word in real[name])}, name


def shown_in_the_manual():
    code = re.findall(r"```(?s:.*?)```|`[^`]*`", "".join(page.read_text() for page in PAGES))
    words = set(re.findall(r"--[\w-]+|\w[\w-]*", " ".join(code)))
    for name, takes in surface().items():
        if re.split("[.:]", name)[-1] in words:
            yield " ".join([name, *(word for word in takes if word[-1] == "," or word in words)])


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in shown_in_the_manual()))
