"""Whole rows, through the commands."""

import csv
import io
from pathlib import Path

import pytest


@pytest.fixture
def orders(cli):
    rows = [
        f"{at},{at * 37 % 101 / 4},{['web', 'shop', ''][at % 3]},{'yes' if at % 3 else 'no'}"
        for at in range(60)
    ]
    Path("orders.csv").write_text("\n".join(["order,amount,channel,returned", *rows]))
    Path("new.csv").write_text("channel,amount,order\nweb,3,A1\nshop,,A2\n")


@pytest.mark.usefixtures("orders")
def test_no_later_command_needs_the_flags(cli):
    cli("learn m orders.csv --label-column returned --id-column order --components 128")
    rows = csv.DictReader(io.StringIO(cli("predict m new.csv").out))
    assert [(row["id"], row["label"]) for row in rows] == [("A1", "no"), ("A2", "yes")]
    assert cli.json("evaluate m orders.csv")["accuracy"] == 1
    columns = cli.json("info m")["columns"]
    assert columns["channel"]["weight"] > columns["amount"]["weight"]
    assert "channel  category" in cli("info m").out
    Path("bad.csv").write_text("amount\n3\n")
    assert "lacks the model's column 'channel'" in cli.error("predict m bad.csv")


@pytest.mark.usefixtures("orders")
def test_a_dry_run_shows_the_roles_and_a_flag_changes_one(cli):
    line = "learn m orders.csv --label-column returned --dry-run"
    assert "numbers the rows, so not used: 'order'" in cli(line).out
    assert "category from 'amount', 'channel'" in cli(f"{line} --role amount=category").out


@pytest.mark.usefixtures("orders")
def test_a_sheet_of_suggestions_is_learned_as_the_same_rows(cli):
    cli("learn m orders.csv --label-column returned --components 128")
    cli("suggest m new.csv --out next.csv")
    with open("next.csv", encoding="utf-8-sig", newline="") as file:
        rows = [row | {"label": "maybe"} for row in csv.DictReader(file)]
    assert {row["channel"] for row in rows} == {"web", "shop"}
    with open("next.csv", "w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    assert cli.json("learn m next.csv")["added"] == 2
    assert cli.json("forget m new.csv")["examples"] == 60


def test_pictures_beside_other_columns(cli, photos, tiny_dino):
    paths = sorted(path.relative_to(photos.parent) for path in photos.glob("*/*"))
    rows = [f"{path},{at % 2},{path.parent.name}" for at, path in enumerate(paths)]
    Path("t.csv").write_text("\n".join(["photo,size,label", *rows, ",1,none"]))
    cli("learn m t.csv --all-columns --components 256 --keep-inputs --encoder", tiny_dino)
    assert cli.json("info m")["columns"]["photo"]["role"] == "picture"
    assert cli.json("evaluate m t.csv")["accuracy"] == 1
    before = cli.digest("m")
    cli("rebuild m")
    assert cli.digest("m") == before
    paths[0].write_bytes(b"damaged")
    assert str(paths[0]) in cli("predict m t.csv").err
    change = cli.json("learn n t.csv --all-columns --components 256 --encoder", tiny_dino)
    assert (change["added"], change["skipped"]) == (len(paths), 1)
