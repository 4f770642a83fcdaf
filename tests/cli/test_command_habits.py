import errno
import subprocess
import sys
from pathlib import Path

import pytest

from gram_mlx._cli import manage
from gram_mlx._data.embedding import embedder

HEAVY = {"mlx", "scipy", "sklearn", "torch", "transformers"}


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "gram_mlx", *arguments]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in report.splitlines()}


def test_help_and_predict_import_nothing_slow(cli, vectors):
    vectors("1.npz", ["a", "b"])
    cli("learn m 1.npz --components 64")
    assert not imported_by("--help") & {"numpy", *HEAVY}
    assert imported_by("predict", "m", "1.npz") & {"numpy", *HEAVY} == {"numpy"}


@pytest.mark.parametrize(
    "line", ["", "learn m a.npz --comp 64", "learn m a.npz --label=", "relabel m a", "info m n"]
)
def test_a_wrong_command_line_exits_with_2(cli, line):
    with pytest.raises(SystemExit, match="2"):
        cli.run(line)


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (ValueError("two\n  lines"), 1, "error: two lines"),
        (OSError(errno.ENOSPC, "No space", "m"), 1, "error: m: No space"),
        (OSError("plain"), 1, "error: plain"),
        (RuntimeError("[metal] out of\nmemory"), 1, "error: [metal] out of memory"),
        (MemoryError(), 1, "error: out of memory"),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_a_failure_is_one_line(cli, monkeypatch, error, status, message):
    def fail(_):
        raise error

    monkeypatch.setattr(manage, "info", fail)
    assert cli.run("info m") == (status, "", f"gram-mlx: {message}\n")


@pytest.mark.parametrize("name", ["texts.csv", "cat.jpg"])
def test_a_missing_extra_prints_its_install_command(cli, monkeypatch, name):
    Path(name).write_text("text\nhello\n")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert "[encoders]" in cli.error("learn m --label a", name)


def test_a_closed_pipe_is_quiet(cli, vectors):
    vectors("1.npz", ["a", "b"], rows=5000)
    cli("learn m 1.npz --components 64")
    command = [sys.executable, "-m", "gram_mlx", "predict", "m", "1.npz"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"id,label,probability,runner_up,unsure\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_results_are_utf_8_in_any_locale(cli, vectors, monkeypatch):
    vectors("1.npz", ["rosé", "猫"])
    cli("learn m 1.npz --components 64")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    printed = subprocess.check_output([sys.executable, "-m", "gram_mlx", "predict", "m", "1.npz"])
    assert printed.decode().splitlines()[-1].startswith("1.npz:19,猫,")


def test_progress_shows_on_a_terminal_only(cli, vectors, monkeypatch):
    monkeypatch.setattr(embedder, "PROGRESS_DELAY", 0)
    vectors("1.npz", ["a", "b"])
    assert cli("learn m 1.npz --components 64 --no-keep-examples --no-tune").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "0/20" in cli("predict m 1.npz").err


@pytest.mark.parametrize("name", ["`like`", "a `top` one", "it's `like` so", "'a' \"`out`\" b"])
def test_a_keyword_in_the_users_own_text_stays_as_it_is(cli, vectors, name):
    vectors("1.npz", [name, "b"])
    assert f"  {name}\n" in cli("learn m 1.npz --dry-run").out
    cli("learn m 1.npz --components 64")
    assert repr(name) in cli.error("forget m --label c")
    assert "a/`like`.npz" in cli.error("predict m a/`like`.npz")
    vectors("2.npz", ["b"])
    message = cli.error("sync m 2.npz")
    assert repr(name) in message
    assert "pass --yes." in message
