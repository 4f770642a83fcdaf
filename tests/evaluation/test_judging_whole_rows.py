"""Whole rows are shown as their cells, and come back from the sheet as they were."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from gram_mlx import Learner


def write(name, rows):
    with open(name, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def read(text):
    return list(csv.DictReader(text.splitlines()))


@pytest.fixture
def orders(cli):
    """all.csv, its first 60 rows as old.csv, and all without their outcomes as inbox.csv."""
    random, rows = np.random.default_rng(0), []
    for at in range(120):
        amount, channel = round(random.uniform(-50, 100), 2), ["web", "=shop", "-phone"][at % 3]
        is_late = (amount > 20) != (at % 17 == 0)
        rows.append(
            {"order": f"o{at}", "channel": channel, "amount": "" if at % 11 == 0 else amount}
            | {"day": f"2024-03-{random.integers(1, 29):02}", "outcome": ["fine", "late"][is_late]}
        )
    write("all.csv", rows)
    write("old.csv", rows[:60])
    write("inbox.csv", [{name: row[name] for name in list(row)[:-1]} for row in rows])
    return {row["order"]: row for row in rows}


FLAGS = "--id-column order --label-column outcome --components 200 --keep-inputs"


@pytest.mark.parametrize("has_model", [True, False])
def test_learn_takes_back_the_sheet(cli, orders, has_model):
    if has_model:
        cli(f"learn m old.csv {FLAGS}")
    sheet = read(cli("suggest m inbox.csv --id-column order --count 40").out)
    write("next.csv", [row | {"label": orders[row["id"]]["outcome"]} for row in sheet])
    assert cli.json("learn m next.csv --components 200")["added"] == 40
    learner = Learner.load("m")
    assert set(learner.info().columns) == {"channel", "amount", "day"}
    assert {row["id"] for row in sheet} <= {each.id for each in learner.examples()}
    assert "picked 32 examples for being hard" in str(learner.audit())
    again = cli.json("learn m all.csv --id-column order --label-column outcome")
    assert again["already_known"] == 40 + 60 * has_model


def test_cells_are_shown_with_no_file_at_hand(cli, orders):
    cli(f"learn m all.csv {FLAGS}")
    Path("all.csv").unlink()
    assert "channel: " in cli("audit m --report r.html").out
    assert "=shop" in Path("r.html").read_text(encoding="utf-8")
    row = {"channel": "web", "amount": 80.0, "day": "2024-03-05"}
    vote = Learner.load("m").explain(row).evidence[0]
    assert vote.example["channel"] == orders[vote.id]["channel"]
    assert "channel: " in cli("explain m inbox.csv").out
    (best,) = Learner.load("m").find("inbox.csv", like=vote.example, n=1)
    assert (best.example, best.score) == (vote.example, pytest.approx(1))
    found = json.loads(cli("find m inbox.csv --label late --count 1 --json").out)
    assert found["amount"] > 20


def test_models_that_weigh_their_columns_differently_can_be_compared(cli, orders):
    cli(f"learn old old.csv {FLAGS}")
    cli(f"learn new all.csv {FLAGS}")
    both, alone = cli.json("evaluate new all.csv --against old"), cli.json("evaluate old all.csv")
    assert both["before"] == alone | {"notes": []}
    assert (both["learned"], alone["learned"]) == (120, 60)
