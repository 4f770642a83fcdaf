"""The page in a real browser: Chromium from the PATH, driven by Playwright.

`idle` waits until the page says that it shows the model as it is. No test waits for a time.
"""

import random
import re
import shutil
import wave
from pathlib import Path

import numpy as np
import pytest

from gram_mlx import Learner

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)


@pytest.fixture
def visit(serve, browser):
    """Opens a server's page. The test fails if a script does, or if it calls another address."""
    faults, pages = [], []

    def open_page(server, token=True, **options):
        address = f"http://127.0.0.1:{getattr(server, 'port', None) or server.listen()}/"
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(60_000)
        page.questions, page.agrees = [], True

        def reply(dialog):
            page.questions.append(dialog.message)
            dialog.accept() if page.agrees else dialog.dismiss()

        page.on("pageerror", faults.append)
        page.on(
            "request",
            lambda sent: re.match(f"(blob:)?{address}|data:", sent.url) or faults.append(sent.url),
        )
        page.on("dialog", reply)
        page.goto(address + (f"#token={server.token}" if token else ""))
        return idle(page, server) if token else page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture
def server(serve, texts, words):
    """A pool of 45 texts, of which the first nine are labelled."""
    server = serve("pool.csv", encoder=words)
    server.answer(server.pool.ids[:9], [text.split()[0] for text in texts[:9]])
    return server


def idle(page, server):
    """The page asks once a second, and at once when it gets the focus."""
    page.wait_for_selector("main[aria-busy=false]")
    page.evaluate("dispatchEvent(new Event('focus'))")
    page.wait_for_selector(
        f"main[aria-busy=false] #cards[data-version='{server.model.version}']", state="attached"
    )
    return page


def press(page, server, *keys):
    for key in keys:
        page.keyboard.press(key)
        idle(page, server)


def type_in(page, server, text):
    page.keyboard.type(text)
    press(page, server, "Enter")


def click(page, server, name):
    page.get_by_role("button", name=re.compile(f"^{name}")).first.click()
    idle(page, server)


def browse(page, server, name):
    page.locator("#counts").get_by_text(name, exact=True).click()
    idle(page, server)


def current(page):
    return page.locator(".card.current").get_attribute("data-id")


def ids(page):
    return page.locator(".card").evaluate_all("cards => cards.map(card => card.dataset.id)")


# What is saved is what the person saw and gave


def test_labelling_from_the_keyboard(serve, visit, texts, words):
    server = serve("pool.csv", encoder=words)
    page = visit(server)
    assert "token" not in page.url
    for _ in range(6):
        type_in(page, server, page.locator(".card.current .text").inner_text().split()[0])
    assert len(server.labels()) == 6

    skipped = current(page)
    press(page, server, "Alt+s")
    assert current(page) != skipped
    press(page, server, "Control+z", "2")
    assert server.labels()[skipped] == server("/info")["keys"]["2"]
    press(page, server, "Control+z")
    assert (current(page), len(server.labels())) == (skipped, 6)

    press(page, server, "Control+a", "Enter")
    held = server("/examples")["examples"]
    assert [each["example"].startswith(each["label"]) for each in held] == [True] * 16
    with page.expect_download() as download:
        page.get_by_role("button", name="Labels").click()
    assert len(Path(download.value.path()).read_text().splitlines()) == 17
    press(page, server, "Enter")  # It is an answer, and not another download.
    assert len(server.labels()) == 17


def test_what_is_typed_is_what_is_saved(server, visit):
    page = visit(server)
    for typed, keys, saved in [
        ("not spam", ["Enter"], "not spam"),
        ("spam", ["Enter"], "spam"),
        ("saas fault", [], "saas fault"),  # Its letters run no command, and Accept is clicked.
        ("fru", ["ArrowDown", "Enter"], "fruit"),
        ("TOOL", ["Enter"], "tool"),
    ]:
        before, name = server.labels(), current(page)
        page.keyboard.type(typed)
        expect(page.locator(".card.current")).to_be_in_viewport(ratio=0.9)
        press(page, server, *keys)
        if not keys:
            click(page, server, f"Save as {saved}")
        assert server.labels() == before | {name: saved}


def test_the_enter_of_an_input_method_or_a_held_key_is_no_answer(server, visit):
    page = visit(server)
    page.keyboard.type("ha")
    for how in ({"keyCode": 229}, {"isComposing": True}, {"repeat": True}):
        page.locator("#typed").dispatch_event("keydown", {"key": "Enter", **how})
    assert len(idle(page, server).locator("#typed").input_value()) == 2
    assert len(server.labels()) == 9


def test_numbers(serve, visit, texts, words):
    server = serve("pool.csv", encoder=words, task="numbers")
    page = visit(server)
    type_in(page, server, "1,250")
    expect(page.get_by_role("alert")).to_contain_text("1250.5")
    page.locator("#typed").fill("1250.5")
    click(page, server, "Save as")
    type_in(page, server, "-2")
    guess = float(page.locator(".card.current .guess bdi").inner_text())
    press(page, server, "Enter")
    assert sorted(server.labels().values()) == sorted([1250.5, -2, guess])
    browse(page, server, "All examples")
    expect(page.locator(".card").last).to_contain_text("1250.5")


def test_a_number_comes_with_its_interval(serve, visit, texts, words):
    server = serve("pool.csv", encoder=words, task="numbers")
    server.answer(server.pool.ids[:30], [10.0 * (at % 3) + at % 2 for at in range(30)])
    page = visit(server)
    guess = page.locator(".card.current .guess")
    low, high = map(float, guess.locator("small").inner_text().split(" to "))
    assert low < float(guess.locator("bdi").inner_text()) < high
    press(page, server, "Alt+q")
    type_in(page, server, "quite other words")
    expect(page.locator(".answer")).to_contain_text("90% interval")
    header = server.get("/predictions.csv").text.splitlines()[0]
    assert header.endswith("answer,prediction,prediction_low,prediction_high,unsure")


def test_tags(serve, visit, texts, words):
    server = serve("pool.csv", encoder=words, task="tags")
    server.answer(server.pool.ids[:30], [["big", "red"]] * 30)
    page = visit(server)
    for keys, typed, saved in [
        ([], "red", ["big", "red"]),
        ([], "a, b", ["a", "b", "big", "red"]),
        (["Alt+c"], "", []),
        (["Alt+c", "1"], "new", ["big", "new"]),
    ]:
        name = current(page)
        press(page, server, *keys)
        assert name not in server.labels()
        if keys:
            expect(page.locator(".card.current")).to_contain_text("Enter saves")
        type_in(page, server, typed)
        assert server.labels()[name] == saved


def test_an_answer_is_about_the_sound_that_was_played(serve, visit):
    pytest.importorskip("soundfile")
    Path("sounds").mkdir()
    for number in range(4):
        with wave.open(f"sounds/{number}.wav", "wb") as file:
            file.setparams((1, 2, 8000, 0, "NONE", ""))
            file.writeframes((9000 * np.sin(np.arange(160_000) * (number + 1) / 9)).astype("<i2"))

    class Noise:
        tag = "noise"

        def encode(self, items):
            return np.random.default_rng(len(items)).normal(size=(len(items), 40))

    server = serve("sounds", encoder=Noise())
    page = visit(server)
    server.answer([current(page)], ["hum"])
    players, third = idle(page, server).locator("audio"), ids(page)[2]
    expect(page.locator(".guess").first).to_have_text("hum")  # One class has no probability.
    for at in (1, 2):
        expect(players.nth(at)).to_have_js_property("readyState", 4)
        players.nth(at).click(position={"x": 24, "y": 17})
        expect(players.nth(at)).to_have_js_property("paused", False)
    expect(players.nth(1)).to_have_js_property("paused", True)
    expect(page.locator("#cards")).to_be_focused()
    press(page, server, "1")
    assert server.labels()[third] == "hum"


# An answer shows as pending, and comes back if it fails


def test_an_answer_is_pending_until_it_is_saved_and_comes_back_if_not(server, visit):
    page, held = visit(server), []
    press(page, server, "2")
    name = current(page)
    page.route("**/answer", lambda route: held.append(route))
    with page.expect_request("**/answer"):
        page.keyboard.press("1")
    expect(page.get_by_role("status")).to_contain_text("Saving")
    assert name not in ids(page)
    held.pop().abort()
    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    expect(page.locator("#status")).to_have_text("")
    expect(page.locator(".card").first).to_contain_text("not saved")
    assert ids(page)[0] == name
    assert name not in server.labels()


def test_an_undo_that_fails_is_named_and_stays_next(server, visit):
    page = visit(server)
    first = current(page)
    press(page, server, "1")
    text = page.locator(".card.current .text").inner_text()
    press(page, server, "2")
    page.route("**/answer", lambda route: route.abort())
    press(page, server, "Control+z")
    expect(page.get_by_role("alert")).to_contain_text(f"Not undone: “{text}”")
    page.unroute("**/answer")
    press(page, server, "Control+z")
    expect(page.get_by_role("status")).to_contain_text(f"Undid: “{text}”")
    assert server.labels().keys() - set(server.pool.ids[:9]) == {first}


def test_quick_answers_and_undos_keep_their_order(server, visit):
    page = visit(server)
    before, shown, keys = server.labels(), ids(page), server("/info")["keys"]
    with server.model.lock:  # No answer is acknowledged until all have been given.
        for key in ("1", "2", "Control+z", "3", "1"):
            page.keyboard.press(key)
    idle(page, server)
    assert server.labels() == before | dict(zip(shown, map(keys.get, "131"), strict=False))


# Every view follows the model


def test_correcting_and_forgetting_a_voter_changes_the_answer(server, visit):
    page = visit(server)
    press(page, server, "Alt+q")
    type_in(page, server, "something ripe and sweet")
    expect(page.locator(".answer .figure")).to_have_text("fruit")
    for at in range(3):
        page.locator(".card", has_text="fruit ripe").nth(at).click()
    type_in(page, server, "plum")
    expect(page.locator(".answer .figure")).to_have_text("plum")
    page.locator(".card").first.click()
    press(page, server, "Alt+f", "Alt+l", "Enter")
    assert len(server.labels()) == 9
    assert list(server.labels().values()).count("plum") in (2, 3)


def test_another_tab_follows_a_join_and_cannot_undo_it(server, visit):
    page, other = visit(server), visit(server)
    type_in(page, server, "bird")
    browse(page, server, "bird")
    type_in(page, server, "tool")
    browse(other, server, "bird")
    other.get_by_label("New name").fill("fruit")
    click(other, server, "Rename")
    assert len(other.questions) == 1
    expect(page.locator("#counts")).not_to_contain_text("bird")
    press(page, server, "Control+z")
    expect(page.get_by_role("alert")).to_contain_text("Not undone")
    press(page, server, "Alt+l")
    expect(page.locator(".card .chips", has_text="bird")).to_have_count(0)
    assert server("/info")["counts"].keys() == {"fruit", "tool"}


def test_renaming_asks_before_a_join_however_it_is_spelt(server, visit):
    server("/relabel", mapping={"tool": "1"})
    page = visit(server)
    page.agrees = False
    browse(page, server, "bird")
    for name in ("  ", "1.0"):
        page.get_by_label("New name").fill(name)
        click(page, server, "Rename")
    assert page.questions == ["Join bird into 1? This cannot be undone."]
    page.get_by_label("New name").fill("owl")
    click(page, server, "Rename")
    expect(page.locator("#title")).to_have_text("owl")
    press(page, server, "Control+z")
    assert server("/info")["counts"] == {"1": 3, "bird": 3, "fruit": 3}


def test_the_digit_keys_stay(serve, server, visit, words):
    keys = server("/info")["keys"]
    server.answer(server.pool.ids[9:12], ["ant", "5", "2"])
    server("/relabel", mapping={keys["1"]: "zebra"})
    server.kill()
    server = serve("pool.csv", encoder=words)
    page = visit(server)
    for key, label in (keys | {"1": "zebra", "4": "ant", "5": "5"}).items():
        name = current(page)
        press(page, server, key)
        assert server.labels()[name] == label
    server.answer([current(page)], ["42"])
    name = current(idle(page, server))
    type_in(page, server, "42")
    assert server.labels()[name] == "42"


def test_show_more_misses_none_and_counts_follow(serve, visit):
    X = np.random.default_rng(0).normal(size=(150, 40)) + 8 * np.eye(40)[np.arange(150) // 130]
    labels = [at < 128 for at in range(150)]
    server = serve()
    server("/learn", examples=X.tolist(), labels=labels, ids=list(range(150)))
    page = visit(server)
    expect(page.locator("#title")).to_have_text("2 suspects")
    click(page, server, "False → True")
    assert sorted(ids(page)) == ["128", "129"]
    click(page, server, "Change to True")
    click(page, server, "All suspects")
    expect(page.locator("#title")).to_have_text("1 suspect")

    browse(page, server, "True")
    for _ in range(5):
        type_in(page, server, "False")
    while page.locator("#more").is_visible():
        click(page, server, "Show more")
    assert len(ids(page)) == 129
    assert server("/info")["counts"] == {"False": 26, "True": 124}


def test_back_from_why_finds_the_place(server, visit):
    page = visit(server)
    browse(page, server, "All examples")
    press(page, server, *["ArrowDown"] * 8)
    place = current(page), page.evaluate("scrollY")
    press(page, server, "Alt+w")
    expect(page.locator(".answer .figure")).to_have_text("fruit")
    click(page, server, "Back")
    expect(page.locator("#title")).to_have_text("All examples")
    assert (current(page), page.evaluate("scrollY")) == place


def test_the_end_of_the_pool_is_current(server, visit, texts):
    page = visit(server)
    server.answer(server.pool.ids[9:], [text.split()[0] for text in texts[9:]])
    expect(page.locator("#empty")).to_contain_text("The whole pool is labelled")
    server("/forget", ids=server.pool.ids[:1])
    expect(page.locator(".card")).to_have_count(1)


# Figures, files and words


def test_a_range_stands_until_there_are_enough_examples(serve, visit):
    X = np.random.default_rng(0).normal(size=(200, 40)) + 8 * np.eye(40)[np.arange(200) % 2]
    server = serve()
    server("/learn", examples=X[:15].tolist(), labels=[at % 2 for at in range(15)])
    page = visit(server)
    expect(page.locator("#estimate-value")).to_have_text(re.compile(r"^\d\d% to 100%$"))
    server("/learn", examples=X.tolist(), labels=[at % 2 for at in range(200)])
    expect(page.locator("#estimate-value")).to_have_text("100%")


def test_photos_in_the_dark_on_a_phone(serve, visit, photos):
    from PIL import Image

    Path("photos/broken.png").write_bytes(b"not a picture")
    server = serve("photos", encoder=photos)
    page = visit(server, viewport={"width": 375, "height": 700}, color_scheme="dark")
    expect(page.locator("#unreadable")).to_contain_text("photos/broken.png")
    for colour in ("red", "green"):
        for at in (0, 1):
            page.locator(".card", has_text=f"photos/{colour[0]}").nth(at).locator("img").click()
        type_in(page, server, colour)
    assert server("/info")["counts"] == {"green": 2, "red": 2}
    expect(page.locator(".card img").first).not_to_have_js_property("naturalWidth", 0)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    expect(page.locator("#estimate")).to_be_in_viewport()

    page.get_by_label("Search the pool").fill("a red thing")
    press(page, server, "Enter")
    expect(page.locator("#empty")).to_contain_text("with --encoder google/")

    click(page, server, "Ask")
    Image.open("photos/g10.png").save("green.tiff")
    page.locator("[type=file]").set_input_files("green.tiff")
    expect(page.locator(".answer .figure")).to_have_text("green")
    expect(page.locator(".answer img")).to_have_js_property("naturalWidth", 8)
    for name, size, said in [("a.txt", 9, "not a picture"), ("b.jpg", 27 << 20, "smaller copy")]:
        Path(name).write_bytes(b"x" * size)
        page.locator("[type=file]").set_input_files(name)
        expect(page.locator("main")).to_contain_text(said)


def test_an_export_answers(serve, server, visit, words):
    server.model.learner.export("small.gram")
    export = serve("pool.csv", path="small.gram", encoder=words)
    page = visit(export)
    press(page, export, "Alt+q")
    type_in(page, export, "a wing and a nest")
    expect(page.locator(".answer .figure")).to_have_text("bird")


def test_a_phrase_finds_examples_and_copies_stand_together(server, visit, texts):
    server("/learn", examples=[texts[0]] * 2, labels=["fruit", "tool"], ids=["own", "copy"])
    page = visit(server)
    page.get_by_label("Search the pool").fill("wing nest number12")
    press(page, server, "Enter")
    expect(page.locator(".card .text").first).to_have_text("bird wing nest number12")
    click(page, server, "Review")
    click(page, server, "Near copies")
    at = ids(page).index("copy")
    assert server.pool.ids[0] in ids(page)[max(0, at - 1) : at + 2]


def test_a_pool_of_texts_starts_from_class_names(serve, visit, texts, words):
    server = serve("pool.csv", encoder=words)
    page = visit(server)
    for names in ("fruit, tool, bird", "typo"):
        page.get_by_label("Names, with commas").fill(names)
        press(page, server, "Enter")
    press(page, server, "Control+z")
    assert server("/info")["counts"] == {"bird": 0, "fruit": 0, "tool": 0}
    press(page, server, "Alt+w")
    expect(page.locator(".answer")).to_contain_text("The description")
    press(page, server, "Alt+l", "Control+a", "Enter")
    server.kill()
    held = serve("pool.csv", encoder=words)("/examples")["examples"]
    assert [each["example"].startswith(each["label"]) for each in held] == [True] * 10


def test_markup_stays_text_and_long_names_keep_their_keys(serve, visit, words):
    names = ["<img src=x onerror=alert(1)>", "W" * 300, *(f"{'long_' * 8}{n}" for n in range(16))]
    server = serve(encoder=words, keep_inputs=True)
    server("/learn", examples=names, labels=names, ids=names)
    page = visit(server)
    browse(page, server, "All examples")
    assert page.locator(".card .text").all_inner_texts() == names[::-1]
    assert page.locator("main img, aside img").count() == 0
    for at in range(9):
        expect(page.locator("#choices kbd").nth(at)).to_be_in_viewport(ratio=0.9)
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_empty_and_error_states_say_what_to_do(serve, visit):
    server = serve()
    page = visit(server, token=False)
    expect(page.get_by_role("alert")).to_contain_text("the whole address")
    for key in ("Enter", "1", "a", "ArrowDown", "Alt+r", "Control+z"):
        page.keyboard.press(key)
    page.get_by_label("token").fill(server.token)
    page.keyboard.press("Enter")
    expect(page.locator("#empty")).to_contain_text("gram-mlx serve m.gram POOL")
    expect(page.get_by_role("alert")).to_be_hidden()


# A random walk


class Person:
    """Acts at random in one tab, and writes down in `record` what the page says was saved."""

    def __init__(self, page, chance, record):
        self.page, self.chance, self.record = page, chance, record
        #: For each step that Undo would take back, a function that does so in the record.
        self.undoable = []

    def act(self):
        moves = [self.move] * 3 + [self.go] * 3 + [self.answer] * 6 + [self.undo] * 2
        return self.chance.choice([*moves, self.rename, self.skip])()

    def go(self):
        page, where = self.page, self.chance.randrange(7)
        if where < 4:
            page.keyboard.press(f"Alt+{'lrwm'[where]}")
        elif where == 4:
            self._any("#counts button").click()
        elif where == 5:
            page.locator("nav").get_by_text("Label").click()
        else:
            page.locator("nav").get_by_text("Ask").click()
            if self.record:
                page.keyboard.type(self.chance.choice(["ripe\n", "steel\n", "nest\n"]))
                page.keyboard.press("Escape")

    def move(self):
        if self.chance.random() < 0.4 and ids(self.page):
            self._any(".card .source").click()
        else:
            self.page.keyboard.press(
                self.chance.choice(["ArrowDown", "ArrowUp", "Space", "Escape"])
            )

    def skip(self):
        if ids(self.page) and self.page.locator("#title").inner_text() == "Worth labelling next":
            self.undoable.append(lambda: None)
        self.page.keyboard.press("Alt+s")

    def answer(self):
        page, how = self.page, self.chance.randrange(6)
        seen = page.evaluate(_TARGETS)
        if not seen:
            return
        if how < 2:
            name = self.chance.choice(["fruit", "tool", "bird", "spam", "not spam", "fru"])
            wanted = dict.fromkeys(seen, name)
            page.keyboard.type(name)
            page.keyboard.press("Enter") if how else page.locator("#actions .primary").click()
        elif how == 2 and page.locator("#choices kbd").count():
            chip = self._any("#choices .chip:has(kbd)")
            wanted = dict.fromkeys(seen, chip.locator("bdi").text_content())
            page.keyboard.press(chip.locator("kbd").text_content())
        elif how == 3 and page.locator(".card button.chip").count():
            chip = self._any(".card button.chip")
            name = chip.evaluate("chip => chip.closest('.card').dataset.id")
            wanted = {name: chip.locator("bdi").text_content()}
            chip.click()
        elif how == 4:
            wanted = {name: None for name in seen if name in self.record}
            page.keyboard.press("Alt+f")
        else:
            wanted = {name: guess for name, guess in seen.items() if guess}
            page.keyboard.press("Enter" if wanted else "Shift")
        if wanted and self._says("Saved"):
            before = {name: self.record.get(name) for name in wanted}
            self.undoable.append(lambda: self._write(before))
            self._write(wanted)

    def undo(self):
        if self.undoable:
            step = self.undoable.pop()
            self.page.keyboard.press("Control+z")
            if self._says("Undid"):
                step()

    def rename(self):
        field = self.page.get_by_label("New name")
        old, new = self.page.locator("#title").inner_text(), self.chance.choice(["tool", "owl"])
        if field.is_visible() and old != new:
            is_join = new in self.record.values()
            field.fill(new)
            self.page.keyboard.press("Enter")
            expect(self.page.locator("#title")).to_have_text(new)
            self.undoable = [] if is_join else [*self.undoable, lambda: self._rename(new, old)]
            self._rename(old, new)

    def _rename(self, old, new):
        self._write({name: new for name, label in self.record.items() if label == old})

    def _write(self, labels):
        self.record.update(labels)
        for name in [name for name, label in labels.items() if label is None]:
            del self.record[name]

    def _says(self, word):
        """Only an undo may be refused: the other tab may have changed its example."""
        self.page.wait_for_selector("main[aria-busy=false]")
        if self.page.locator("#problem").is_visible():
            assert word == "Undid", self.page.locator("#problem").inner_text()
            return False
        assert self.page.locator("#status").text_content().startswith(word)
        return True

    def _any(self, selector):
        found = self.page.locator(selector)
        return found.nth(self.chance.randrange(found.count()))


#: The guess that each selected card shows, or else the outlined one, by id.
_TARGETS = """() => {
    const selected = [...document.querySelectorAll(".card:has(> input:checked)")];
    const cards = selected.length ? selected : [...document.querySelectorAll(".card.current")];
    const guess = (card) => card.querySelector(".guess bdi")?.textContent;
    return Object.fromEntries(cards.map((card) => [card.dataset.id, guess(card)]));
}"""
_LABELS = """() => Object.fromEntries([...document.querySelectorAll(".card")].map((card) =>
    [card.dataset.id, card.querySelector(":is(.given, .good) bdi")?.textContent]))"""


def on_disk(words):
    """The labels that a server would find if this one were killed now."""
    from gram_mlx._server.served import ServedModel

    shutil.rmtree("copy", ignore_errors=True)
    Path("copy").mkdir()
    for path in Path().glob("m.gram*"):
        shutil.copy(path, "copy")
    model = ServedModel("copy/m.gram", encoder=words)
    model.close()
    return {name: each.label for name, each in model.held.items()}


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
def test_a_random_walk_in_two_tabs_saves_what_the_page_says(
    serve, visit, texts, words, trials, seed, monkeypatch
):
    monkeypatch.setattr("gram_mlx._server.served.IDLE", 3600)  # No save may fall within a copy.
    server, record, chance = serve("pool.csv", encoder=words), {}, random.Random(seed)
    people, steps = [Person(visit(server), chance, record) for _ in range(2)], trials(200)
    for step in range(steps):
        if step == steps // 2:
            server.kill()
            port, server = server.port, serve("pool.csv", encoder=words)
            server.listen(port)
        person = chance.choice(people)
        shown = idle(person.page, server).evaluate(_LABELS)
        assert shown == {name: record.get(name) for name in shown}
        person.act()
        idle(person.page, server)
        assert on_disk(words) == record, f"step {step}"
    server.stop()
    assert {each.id: each.label for each in Learner.load("m.gram", words).examples()} == record
