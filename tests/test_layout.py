"""The folders are those of the architecture page, and import only what stands above them there."""

import ast
import re

from support import ROOT

PACKAGE = ROOT / "gram_mlx"
PAGE = ROOT / "docs" / "explanation" / "architecture.md"
TABLE = PAGE.read_text().partition("\n## One example")[0]
ROWS = [re.findall(r"`(\w+)`", cell) for cell in re.findall(r"^\| (`.*?) \|", TABLE, re.MULTILINE)]
LEVELS = {name: level for level, names in enumerate(ROWS) for name in names}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("gram_mlx"):
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


def test_every_folder_is_on_the_page():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == LEVELS.keys() - {
        "distributed"
    }


def test_imports_run_one_way():
    backwards = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for folder, level in LEVELS.items()
        for path in (PACKAGE / folder).rglob("*.py")
        for name in imported(path)
        if LEVELS.get(name, 0) > level
    ]
    assert backwards == []
