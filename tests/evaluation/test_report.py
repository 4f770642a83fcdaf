"""The HTML report, as a browser shows it."""

import csv
import datetime
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import blobs

from gram_mlx import Learner

ODD = [
    "<b>bold</b>",
    '"><img src=x>',
    "</table><script>document.title='ran'</script>",
    "{{ 7*7 }} &amp;",
]
#: The elements that are cut off, scroll within the page, or reach past its edge.
HIDDEN = """() => [...document.body.querySelectorAll("*")].filter(each =>
    each.getBoundingClientRect().right > innerWidth + 1
    || getComputedStyle(each).overflow != "visible" && each.scrollHeight > each.clientHeight + 1
).map(each => each.outerHTML.slice(0, 80))"""


class Letters:
    """An encoder that counts a text's letters."""

    tag = "letters"

    def encode(self, texts):
        return np.array([[text.count(chr(65 + at)) + 0.1 for at in range(58)] for text in texts])


@pytest.fixture
def look(browser, cli):
    """Opens r.html, once the given result has been saved there."""
    with browser.new_context(offline=True) as context:
        page = context.new_page()

        def opened(found=None):
            if found:
                found.save_report("r.html")
            page.goto(Path("r.html").resolve().as_uri())
            return page

        yield opened


def learned(X, y, ids=None, **settings):
    learner = Learner(n_components=200, tune=False, **settings)
    learner.learn(X, y, ids)
    return learner


def rows(page, section):
    return [row.split() for row in page.locator(f"#{section} tbody tr").all_inner_texts()]


def test_users_text_stays_text_and_nothing_is_loaded(look):
    texts = [f"<i>{'abcd'[at % 4] * 9} {'x' * at}" for at in range(20)]
    texts[12] = texts[0]  # So that there is a group of copies to show.
    labels = [ODD[at % 4] for at in range(19)] + [ODD[0]]
    ids = [f"<u>id {at}" for at in range(20)]
    page = look(learned(texts, labels, ids, encoder=Letters(), keep_inputs=True).audit())
    assert page.locator("b, i, u, img, script, link").count() == 0
    assert all(words in page.inner_text("body") for words in [*ODD, texts[19], ids[19]])
    links = page.eval_on_selector_all("[href], [src]", "all => all.map(each => each.hash)")
    assert links == ["#mistakes", "#confusions", "#labels", "#duplicates"]


@pytest.mark.parametrize("width", [1280, 360])
def test_all_can_be_read_and_long_lists_are_counted(look, width):
    names = [f"{'a_very_long_class_name_' * 8}{at}" for at in range(2)]
    texts = [f"{'ab'[at % 2] * 900}{'z' * at} end{at}" for at in range(500)]
    ids = [f"{'deep/' * 60}rows.csv:{at}" for at in range(500)]
    learner = learned(texts[:2], names, encoder=Letters())
    page = look(learner.evaluate(texts[2:], [names[1 - at % 2] for at in range(498)], ids[2:]))
    page.set_viewport_size({"width": width, "height": 700})
    assert "The first 200 of 498" in page.inner_text("#mistakes")
    assert page.locator("#mistakes .card").count() == 200
    page.locator("summary").first.click()
    first = page.locator(".card").first.inner_text()
    assert any(text in first and name in first for text, name in zip(texts, ids, strict=True))
    assert page.evaluate(HIDDEN) == []


def test_the_folders_of_a_path_keep_their_order(look):
    X, y = blobs(2, 5, 9)
    page = look(learned(X, y).evaluate(X[:1] + 0.01, [1], ["صور/قطط/12.jpg"]))
    lefts = [part.bounding_box()["x"] for part in page.locator(".card .path bdi").all()]
    assert len(lefts) == 3
    assert lefts == sorted(lefts)


def test_bars_are_printed(look):
    page = look(learned(*blobs(2, 5, 9)).audit())
    page.emulate_media(media="print")
    adjusts = "bar => getComputedStyle(bar).printColorAdjust"
    assert page.eval_on_selector(".bar > div", adjusts) == "exact"


def test_what_changed_since_an_older_model(look, cli, vectors):
    X, _ = vectors("abc.npz", ["a", "b", "c"])
    cli("learn old abc.npz --components 200")
    np.savez("thief.npz", x=np.repeat(X[:3], 20, axis=0), y=["thief"] * 60)
    cli("learn new abc.npz thief.npz --components 200 --balance 0 --alpha 0.1")
    assert (
        "older model has learned 30"
        in cli("evaluate new abc.npz --against old --report r.html").err
    )
    page = look()
    assert page.inner_text("h1") == "Evaluation of new against old"
    assert str(datetime.date.today().year) in page.inner_text("time")
    assert "older model has learned 30 of these 30" in page.inner_text("header")
    assert rows(page, "changes")[0] == ["a", "100.0%", "70.0%", "-30.0", "thief", "(3)"]
    assert sorted(page.locator("#worse .path").all_inner_texts()) == [
        f"abc.npz:{at}" for at in range(3)
    ]


def test_numbers_that_are_all_off_list_their_errors(look, cli):
    X = np.random.default_rng(0).normal(size=(80, 2))
    for name, part, offset in [("train.csv", X[:60], 0), ("test.csv", X[60:], 200)]:
        np.savetxt(
            name, np.c_[part, 50 * part[:, 0] + offset], "%f", ",", header="a,b,price", comments=""
        )
    cli("learn m train.csv --task numbers --label-column price --components 200")
    outcome = cli("evaluate m test.csv --report r.html")
    assert "largest error" in outcome.out
    assert len(cli.json("evaluate m test.csv")["mistakes"]) == 20
    cards = [card.split() for card in look().locator("#mistakes .answer").all_inner_texts()]
    assert len(cards) == 20
    for _, target, _, label, _, predicted, _, error in cards:
        assert target == "price"
        assert float(error) == pytest.approx(float(predicted) - float(label), abs=0.1)


def test_tags_are_marked_and_figures_have_a_baseline(look):
    X, y = blobs(3, 10, 9)
    learner = learned(X, [[["a", "b"], ["a"], ["c"]][at] for at in y], task="tags")
    page = look(learner.evaluate(X[[0, 10, 20, 21]] + 0.01, [["a", "c"], ["a"], ["c"], ["c"]]))
    assert page.inner_text("#mistakes .answer").split() == [
        "agreed",
        "a",
        "missing",
        "c",
        "extra",
        "b",
    ]
    # Always answering a and c finds all 5 tags with 8 guesses.
    assert ["micro", "F1", "80.0%", "76.9%"] in [
        row.split()[:4] for row in page.locator(".figures tr").all_inner_texts()
    ]


def test_whatever_bends_the_figures_stands_beside_them(look, cli):
    X, y = blobs(3, 10, 9)
    lines = [
        f"{a:.3f},{b:.3f},{c:.3f},{'xyz'[at]}\n" for (a, b, c), at in zip(X[:, :3], y, strict=True)
    ]
    Path("all.csv").write_text("".join(["a,b,c,label\n", *lines[:20]]))
    Path("some.csv").write_text("".join(["a,b,c,label\n", *lines[5:], "1,2,3,\n"]))
    cli("learn m all.csv --components 100")
    cli("evaluate m some.csv --report r.html")
    page = look()
    assert "leave out 1 of the input's rows" in page.inner_text("header")
    assert "lacks 'z'" in page.inner_text("header")
    assert rows(page, "labels")[0][:5] == ["z", "not", "in", "the", "model"]

    cli("audit m some.csv --tune-unsure 0.9 --report r.html")
    header = look().inner_text("header")
    for words in ["covers 15 of the model's 20", "has 10 that", "90.0% right", "was not saved"]:
        assert words in header


def test_an_audit_says_how_to_get_the_texts(look, cli):
    texts = [f"{'ab'[at % 2] * 9} {'x' * at}" for at in range(12)]
    with open("rows.csv", "w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *zip(texts, "pq" * 5 + "qq", strict=True)])
    learner = learned("rows.csv", None, encoder=Letters())
    section = look(learner.audit()).inner_text("#mistakes")
    assert texts[10] not in section
    assert "keep_inputs" in section
    assert "row number" in section
    section = look(learner.audit("rows.csv")).inner_text("#mistakes")
    assert texts[10] in section
    assert "keep_inputs" not in section


def test_thumbnails_keep_their_shape_and_are_of_what_was_learned(look, cli, photos, tiny_dino):
    from PIL import Image

    stray = photos / "green" / "stray.png"
    Image.open(photos / "red" / "0.png").resize((60, 20)).save(stray)
    cli("learn m photos --components 300 --encoder", tiny_dino)
    suspects = cli.json("audit m --report r.html")["suspects"]
    assert suspects[0]["id"].endswith("stray.png")
    page = look()
    assert page.locator("#mistakes img").count() == len(suspects)
    assert page.eval_on_selector("img", "img => img.naturalWidth / img.naturalHeight") == 3

    shutil.copy(photos / "blue" / "0.png", stray)
    cli("audit m --report r.html")
    page = look()
    assert page.locator("#mistakes img").count() == len(suspects) - 1
    assert "1 of these cannot be shown" in page.inner_text("#mistakes")


def test_a_thousand_classes_are_all_listed_in_a_small_page(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(2000, 32)), np.arange(2000) // 2 + 5000
    learned(X, y).audit().save_report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert all(f"<bdi>{label}</bdi>" in page for label in y)
    assert len(page) < 600_000


def test_a_report_replaces_only_a_report_and_leaves_nothing_else(tmp_path):
    found = learned(blobs(2, 5, 2)[0], [[]] * 10, task="tags").audit()
    found.save_report(tmp_path / "r.html")
    found.save_report(tmp_path / "r.html")
    assert [path.name for path in tmp_path.iterdir()] == ["r.html"]
    (tmp_path / "index.html").write_text("<h1>My site</h1>")
    with pytest.raises(ValueError, match="would be lost"):
        found.save_report(tmp_path / "index.html")
    assert (tmp_path / "index.html").read_text() == "<h1>My site</h1>"
