"""The manual's examples run, and print what the manual shows."""

import doctest
import os
import re
import shlex
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from support import ROOT
from test_public_surface import PAGES, command_surface, python_surface

from benchmarks.serving import Client, serving
from gram_mlx._cli import main
from gram_mlx._cli.arguments import build_parser

TUTORIALS = [ROOT / "docs" / "tutorial.md", ROOT / "docs" / "tutorial-texts.md"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    """(language, content) of each fenced block."""
    return re.findall(r"^```(.*)\n((?s:.*?))^```$", page.read_text(), re.MULTILINE)


def commands(text):
    lines = text.replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("gram-mlx ")]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRAM_MLX_CACHE", str(tmp_path / "cache"))


def run_examples(page, capsys):
    """They run in order, and share their names. What one prints is the `text` block after it."""
    names, found = {}, blocks(page)
    for (language, code), (following, output) in zip(found, [*found[1:], ("", "")], strict=True):
        capsys.readouterr()
        if language == "python":
            exec(code, names)
            assert capsys.readouterr().out == (output if following == "text" else "")
        elif language == "sh":
            run_shell(code)
            printed = capsys.readouterr().out
            if following == "text":  # In it, "..." stands for anything.
                assert doctest.OutputChecker().check_output(
                    f"\n{output}", f"\n{printed}", doctest.ELLIPSIS
                ), printed


def run_shell(code):
    """A block of our commands runs in this process, and any other in a shell."""
    if not commands(code):
        path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        sys.stdout.write(
            subprocess.check_output(["sh", "-ec", code], env=os.environ | path, text=True)
        )
    for arguments in commands(code):
        if arguments[0] == "serve":
            assert_offers_guesses(arguments[1:])
        else:
            assert main(arguments) == 0


@pytest.mark.parametrize(
    "page",
    [each for each in PAGES if each not in TUTORIALS and {"python", "sh"} & {*dict(blocks(each))}],
    ids=lambda page: page.name,
)
def test_examples(page, capsys):
    run_examples(page, capsys)


@pytest.mark.slow
def test_the_tutorial(tmp_path, capsys):
    run_examples(TUTORIALS[0], capsys)
    report = re.sub("</?bdi>", "", (tmp_path / "audit.html").read_text())
    assert re.search(r"train/\d/\d+.png", report)[0] == "train/7/20.png"


@pytest.mark.slow
def test_the_tutorial_on_texts(capsys):
    run_examples(TUTORIALS[1], capsys)


def assert_offers_guesses(arguments):
    with serving(*arguments) as (server, address), closing(Client(address)) as call:
        while call("/info")["pool"]["busy"]:
            time.sleep(0.1)
        assert all(each["guess"] for each in call("/pool/suggest", n=3)["examples"][:3])
        server.terminate()
        assert server.wait() == 0


@each_page
def test_other_commands_are_well_formed_and_links_lead_somewhere(page):
    for arguments in commands("".join(code for kind, code in blocks(page) if kind == "bash")):
        assert build_parser().parse_args(arguments).run
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def page_text(name):
    return (ROOT / "docs" / name).read_text()


def test_every_public_name_is_in_the_reference():
    guides = page_text("guides/experiment.md") + page_text("guides/updating.md")
    code = " ".join(re.findall("`(.*?)`", page_text("reference/python.md") + guides, re.DOTALL))
    names = {name.rpartition(".")[2] for name in python_surface()}
    assert names - set(re.findall(r"\w+", code)) == set()


def test_the_reference_has_each_command_with_its_flags_and_no_others():
    def flags(text):
        return set(re.findall(r"--[a-z][a-z-]*", text))

    page = page_text("reference/commands.md")
    real = {name: flags(" ".join(takes)) for name, takes in command_surface().items()}
    rows = dict(re.findall(r"^\| `([a-z][a-z-]*)(.*)", page, re.MULTILINE))
    assert rows.keys() == real.keys()
    rows["experiment"] = page_text("guides/experiment.md")
    shared = flags(page_text("reference/inputs.md") + page.partition("| command")[0])
    settings = flags(page.partition("## Settings")[2].partition("## ")[0])
    for command, row in rows.items():
        assert flags(row) <= real[command], command
        assert real[command] <= flags(row) | shared | (settings if "Settings" in row else set())
    assert shared | settings <= {"--help"}.union(*real.values())


def test_the_banking77_example_ends_on_the_digest_of_one_fit(shared_data):
    example = [ROOT / "examples" / "banking77.py", shared_data / "banking77-minilm.npz"]
    printed = subprocess.check_output([sys.executable, *example, "--components", "1000"], text=True)
    assert "Merged a second model: 76 intents, 9,978 rows" in printed
    assert "taken by" in printed
    ours, joint = re.findall(r"\b[0-9a-f]{64}\b", printed)
    assert ours == joint
