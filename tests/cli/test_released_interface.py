"""What scripts written for the last release rely on, and fixtures/public.txt does not list.

The values are that release's. Keys and keywords may be added, but none of these may go.
"""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

from gram_mlx import Files, Learner

READING = {
    "task": "classes",
    "label": "x",
    "label_file": "labels.csv",
    "label_columns": ["label"],
    "text_column": "body",
    "use_columns": ["a"],
    "id_column": "id",
    "ignore_columns": ["b"],
    "carry": ["b"],
    "sheet": "Sheet1",
    "literal": True,
    "encoder": "name",
    "cache": False,
    "encoding": "cp1252",
    "delimiter": ";",
    "header": True,
    "quotes": False,
    "decimal": "comma",
    "tag_separator": "|",
    "blank_tags": "skip",
    "class_level": 1,
}
SETTINGS = {
    "n_components": 32,
    "gamma": 0.25,
    "scaling": "standard",
    "track_rows": False,
    "random_state": 3,
    "alpha": 2.0,
    "balance": 0.25,
    "backend": "blas",
    "keep_examples": False,
}
PREVIEW = "path kind notes columns examples first classes skipped"

#: A dot leads into an object, or into the first entry of a list.
CHANGES = "removed_classes edits.id edits.before edits.after dry_run"
CLASS_FIGURES = """accuracy interval macro_f1 examples skipped per_class.label per_class.examples
    per_class.accuracy per_class.interval per_class.precision per_class.recall per_class.f1
    confusions.label confusions.predicted confusions.examples"""
TAG_FIGURES = """mean_average_precision micro_precision micro_recall micro_f1 macro_f1 accuracy
    interval examples skipped per_tag.label per_tag.examples per_tag.precision per_tag.recall
    per_tag.f1 per_tag.average_precision confusions"""
NUMBER_FIGURES = """r2 mean_absolute_error root_mean_squared_error largest_error examples skipped
    per_target.label per_target.r2 per_target.mean_absolute_error
    per_target.root_mean_squared_error per_target.largest_error confusions"""
MISTAKES = "mistakes.id mistakes.label mistakes.predicted learned"
SUSPECTS = "suspects.id suspects.label suspects.predicted suspects.suspicion duplicates alpha"
JSON_KEYS = {
    "learn classes new.csv": "created added already_known skipped new_classes examples classes",
    "learn classes new.csv --dry-run": "dry_run inputs.first.id inputs.first.example "
    "inputs.first.label " + " ".join(f"inputs.{name}" for name in PREVIEW.split()),
    "sync classes new.csv --yes": "added removed moved already_known skipped examples new_classes "
    f"rescaled {CHANGES}",
    "forget classes --id r1": f"forgotten skipped examples classes {CHANGES}",
    "relabel classes x z": "joined examples classes",
    "merge both classes twin": "examples classes",
    "drop-examples classes": "dropped examples classes",
    "export classes small": "bytes",
    "embed old.csv --test new.csv --out v.npz": "examples classes width skipped",
    "info classes": """examples classes task examples_kept per_class.label per_class.examples
        n_components gamma scaling encoder track_rows random_state alpha balance keep_examples
        unsure_threshold tag_threshold width feature_names target_names readout_only bytes
        digest""",
    "predict classes new.csv --top 2 --carry label": "id label probability runner_up unsure "
    "top.label top.probability input_label",
    "predict tags new.csv --top 1": "id tags top.label top.score",
    "predict numbers new.csv": "id a",
    "evaluate classes new.csv --against classes": f"{CLASS_FIGURES} {MISTAKES} accuracy_before "
    "broken fixed per_class.accuracy_before per_class.taken_by",
    "evaluate tags new.csv": f"{TAG_FIGURES} {MISTAKES}",
    "evaluate numbers new.csv": f"{NUMBER_FIGURES} {MISTAKES}",
    "audit classes --tune-unsure 0.8": f"{CLASS_FIGURES} {SUSPECTS} threshold",
    "audit tags --tune": f"{TAG_FIGURES} {SUSPECTS} threshold",
    "audit numbers": f"{NUMBER_FIGURES} {SUSPECTS}",
}
CSV_HEADERS = {
    "predict classes new.csv": "id,label,probability,runner_up,unsure",
    "predict classes new.csv --top 2 --carry label": "id,label,probability,runner_up,unsure,"
    "label_1,probability_1,label_2,probability_2,input_label",
    "predict tags new.csv --top 1": "id,tags,label_1,score_1",
    "predict numbers new.csv": "id,a",
    "suggest classes new.csv --count 2": "id,a,b,label,guess",
    "suggest numbers new.csv --count 2": "id,b,a,guess",
}
TASK_FLAGS = {
    "classes": "",
    "tags": "--task tags",
    "numbers": "--task numbers --label-column a --ignore-column label",
}


@pytest.fixture
def command(cli):
    """Runs a line beside two tables, and the models of the first that the line names."""
    random = np.random.default_rng(0)
    for name, rows in (("old.csv", range(30)), ("new.csv", range(30, 50))):
        # Every tenth label is wrong, and one number, so that each audit has a suspect.
        lines = [
            f"r{at},{random.normal() + 3 * (at % 2) + 9 * (at in (7, 37)):.2f},"
            f"{random.normal():.2f}," + ("xy"[at % 2] if at % 10 else "y")
            for at in rows
        ]
        Path(name).write_text("\n".join(["id,a,b,label", *lines]))

    def run(line):
        for task in TASK_FLAGS.keys() & line.split():
            cli(f"learn {task} old.csv --id-column id --components 32 {TASK_FLAGS[task]}")
        if "twin" in line:
            cli("learn twin new.csv --id-column id --like classes")
        return cli.run(f"{line} --id-column id" if ".csv" in line else line)

    return run


def has(value, path):
    key, _, rest = path.partition(".")
    value = value[0] if isinstance(value, list) else value
    return key in value and (not rest or has(value[key], rest))


@pytest.mark.parametrize("keyword", READING)
def test_files_takes_the_keyword(keyword):
    assert Files("a.csv", **{keyword: READING[keyword]}).reading == {keyword: READING[keyword]}


@pytest.mark.filterwarnings("ignore:this model has track_rows")
def test_a_learner_takes_the_settings():
    learner = Learner(**SETTINGS)
    learner.learn(np.random.default_rng(0).normal(size=(4, 32)), list("abab"))
    assert learner.info().settings.items() >= SETTINGS.items()


def test_the_fields_of_a_preview(command):
    (found,) = Learner().preview(Files("new.csv", id_column="id"))
    assert dataclasses.asdict(found).keys() >= set(PREVIEW.split())
    assert (found.path, found.kind, found.examples) == ("new.csv", "rows", 20)
    assert (found.classes, found.skipped) == ({"y": 12, "x": 8}, {})
    assert list(found.columns) == ["id", "a", "b", "label"]
    assert found.first[0].keys() >= {"id", "example", "label"}
    assert "20 examples" in found.text()


@pytest.mark.parametrize("line", JSON_KEYS)
def test_the_json_keys_of(command, line):
    outcome = command(f"{line} --json")
    assert outcome.status == 0, outcome.err
    result = json.loads(outcome.out.splitlines()[0])
    assert [path for path in JSON_KEYS[line].split() if not has(result, path)] == []


@pytest.mark.parametrize("line", CSV_HEADERS)
def test_the_csv_columns_of(command, line):
    """New columns come last, so that a script can count on the positions of these."""
    header = command(line).out.splitlines()[0]
    assert f"{header},".startswith(f"{CSV_HEADERS[line]},")


def test_the_exit_statuses(command, cli):
    """test_command_habits.py has those of Ctrl-C and of a closed pipe."""
    assert command("export classes good").status == 0
    assert cli.run("info absent").status == 1
    with pytest.raises(SystemExit, match="2"):
        cli.run("info")
    cli("relabel classes x z")
    assert (
        cli.run("evaluate classes new.csv --id-column id --against good --max-drop 5").status == 3
    )
