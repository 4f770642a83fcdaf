"""The page in a real browser: Chromium from the PATH, driven by Playwright."""

import re
import socket
import threading
from pathlib import Path

import pytest

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)


@pytest.fixture
def visit(serve, browser):
    """Opens a server's page. The test fails if a script does, or if it calls another address."""
    import uvicorn

    faults, stops = [], []

    def open_page(server, token=True, **options):
        listener = socket.create_server(("127.0.0.1", 0))
        running = uvicorn.Server(uvicorn.Config(server.app, log_level="warning", ws="none"))
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        address, page = (
            f"http://127.0.0.1:{listener.getsockname()[1]}/",
            browser.new_page(**options),
        )
        stops.extend([page.close, lambda: setattr(running, "should_exit", True), thread.join])
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: address in sent.url or faults.append(sent.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(f"{address}#token={server.headers['Authorization'][7:] if token else 'wrong'}")
        return page

    yield open_page
    for stop in stops:
        stop()
    assert faults == []


def current(page):
    return page.locator(".card.current .text").inner_text()


def type_in(page, text):
    page.keyboard.press("/")
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def holds(page, number):
    expect(page.locator("#counts button").first).to_have_text(f"All examples{number}")


def test_labelling_from_the_keyboard(serve, visit, texts, words):
    server = serve("pool.csv", encoder=words)
    page = visit(server)
    assert "token" not in page.url
    for _ in range(6):
        type_in(page, current(page).split()[0])
    holds(page, 6)
    expect(page.locator(".card.current .guess")).to_contain_text(current(page).split()[0])

    skipped = current(page)
    page.keyboard.press("s")
    assert current(page) != skipped
    page.keyboard.press("u")
    assert current(page) == skipped
    page.keyboard.press("2")
    holds(page, 7)
    page.keyboard.press("u")
    holds(page, 6)
    assert current(page) == skipped

    expect(page.locator(".card .guess")).to_have_count(10)
    page.keyboard.press("a")
    page.keyboard.press("Enter")
    holds(page, 16)
    assert all(
        each["example"].startswith(each["label"]) for each in server("/examples")["examples"]
    )
    expect(page.locator("#estimate-range")).to_contain_text(re.compile(r"\d+% to 100%"))
    with page.expect_download() as download:
        page.get_by_role("button", name="Labels").click()
    assert len(Path(download.value.path()).read_text().splitlines()) == 17


def test_reviewing_and_asking(serve, visit, texts, words):
    server = serve("pool.csv", encoder=words)
    labels = ["tool", *(text.split()[0] for text in texts[1:30])]
    server("/pool/label", ids=server.pool.ids[:30], labels=labels)
    page = visit(server)
    page.get_by_role("button", name="Review").click()
    expect(page.locator("#title")).to_have_text("1 suspect")
    page.get_by_role("button", name="tool → fruit").click()
    assert current(page) == texts[0]
    page.keyboard.press("Enter")
    expect(page.locator("#counts")).to_contain_text("fruit10")

    page.locator("#counts").get_by_text("bird").click()
    expect(page.locator(".card")).to_have_count(10)
    page.keyboard.press("f")
    holds(page, 29)
    page.get_by_label("New name").fill("tool")
    page.get_by_role("button", name="Join").click()
    expect(page.locator(".card")).to_have_count(19)

    page.keyboard.press("q")
    page.keyboard.type("something ripe and sweet\n")
    expect(page.locator("#answer .figure")).to_have_text("fruit")
    expect(page.locator(".card").first).to_contain_text(re.compile(r"fruit ripe.*vote \+"))
    page.locator("#answer").get_by_text("More like this").click()
    expect(page.locator(".card").first).to_contain_text(re.compile(r"fruit ripe sweet number1\d"))


def test_a_class_named_by_a_digit_has_that_key(serve, visit, texts, words):
    server = serve("pool.csv", encoder=words)
    server("/pool/label", ids=server.pool.ids[:3], labels=["0", "1", "2"])
    page = visit(server)
    page.wait_for_selector(".card .guess")
    page.keyboard.press("1")
    holds(page, 4)
    assert server("/info")["counts"] == {"0": 1, "1": 2, "2": 1}


def test_photos_in_the_dark_on_a_phone(serve, visit, photos):
    server = serve("photos", encoder=photos)
    page = visit(server, viewport={"width": 375, "height": 700}, color_scheme="dark")
    for number, colour in enumerate(["red", "green"], 1):
        for at in (0, 1):
            page.locator(".card", has_text=f"/{colour[0]}").nth(at).click()
        type_in(page, colour)
        holds(page, 2 * number)
    expect(page.locator(".card img").first).not_to_have_js_property("naturalWidth", 0)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    expect(page.locator("#estimate")).to_be_in_viewport()
    page.get_by_role("button", name="Ask").click()
    page.locator("[type=file]").set_input_files("photos/g10.png")
    expect(page.locator("#answer .figure")).to_have_text("green")


@pytest.mark.parametrize(
    ("task", "typed", "label"),
    [("tags", ["red", "big", ""], ["big", "red"]), ("numbers", ["-2.5"], -2.5)],
)
def test_tags_and_numbers(serve, visit, texts, words, task, typed, label):
    server = serve("pool.csv", encoder=words, task=task)
    page = visit(server)
    page.wait_for_selector(".card")
    for text in typed:
        type_in(page, text)
    holds(page, 1)
    assert list(server.labels().values()) == [label]
    expect(page.locator(".card .guess").first).to_be_visible()


def test_markup_stays_text_and_long_text_can_be_read(serve, visit, words):
    markup, long = "<img src=x onerror=alert(1)>", "W" * 300
    server = serve(encoder=words, keep_inputs=True)
    server("/learn", examples=[markup, long], labels=[markup, long], ids=[markup, long])
    page = visit(server, viewport={"width": 375, "height": 700})
    page.get_by_text("All examples").click()
    expect(page.locator(".card .text")).to_contain_text([markup])
    expect(page.locator(".card")).to_have_count(2)
    assert page.locator("main img, aside img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_empty_and_error_states_say_what_to_do(serve, visit):
    server = serve()
    expect(visit(server).locator("#empty")).to_contain_text("gram-mlx serve m.gram POOL")
    expect(visit(server, token=False).get_by_role("alert")).to_contain_text("the whole address")
