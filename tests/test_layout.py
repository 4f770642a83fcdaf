"""The folders are those of the architecture page, and import only what stands above them there."""

import ast
import re

from support import ROOT

PACKAGE = ROOT / "gram_mlx"
PAGE = ROOT / "docs" / "explanation" / "architecture.md"
TABLE = PAGE.read_text().partition("\n## One example")[0]
CELLS = re.findall(r"^\| (`.*?) \|", TABLE, re.MULTILINE)
LEVELS = {name: at for at, cell in enumerate(CELLS) for name in re.findall(r"`([\w/]+)`", cell)}
WINGS = ("_engine", "_data")


def imported(path):
    """The folder, as the page names it, of each thing that a file imports from the package."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("gram_mlx"):
            for alias in node.names:
                parts = f"{node.module}.{alias.name}".split(".")[1:]
                yield "/".join(parts[:2]) if parts[0] in WINGS else parts[0]


def test_every_folder_is_on_the_page():
    found = [path for top in (".", *WINGS) for path in (PACKAGE / top).glob("*/__init__.py")]
    folders = {str(path.parent.relative_to(PACKAGE)) for path in found}
    assert folders - set(WINGS) == LEVELS.keys() - {"distributed"}


def test_imports_run_one_way():
    backwards = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for folder, level in LEVELS.items()
        for path in (PACKAGE / folder).rglob("*.py")
        for name in imported(path)
        if LEVELS.get(name, 0) > level
    ]
    assert backwards == []
