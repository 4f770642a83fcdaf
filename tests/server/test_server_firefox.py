"""The page's main flows in Firefox from the PATH, driven by Marionette."""

import shutil

import pytest

marionette = pytest.importorskip("marionette_driver.marionette")

from marionette_driver import Wait, errors  # noqa: E402
from marionette_driver.keys import Keys  # noqa: E402

pytestmark = pytest.mark.slow

#: With no name resolved, it can reach nothing but an address that the test gives it.
OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


class Firefox:
    def __init__(self, driver, server):
        self.driver, self.server = driver, server
        driver.navigate(f"http://127.0.0.1:{server.listen()}/#token={server.token}")
        self.idle()

    def find(self, selector):
        return self.until(lambda: self.driver.find_element("css selector", selector))

    def until(self, condition):
        passing = (errors.NoSuchElementException, errors.StaleElementException)
        return Wait(self.driver, 60, 0.05, passing).until(lambda _: condition())

    def idle(self):
        self.find("main[aria-busy=false]")
        self.find(f"main[aria-busy=false] #cards[data-version='{self.server.model.version}']")

    def type(self, text, holding=None):
        keys = self.driver.actions.sequence("key", "keyboard")
        if holding:
            keys.key_down(holding).send_keys(text).key_up(holding).perform()
        else:
            keys.send_keys(text).perform()
        self.idle()

    def click(self, selector):
        self.find(selector).click()
        self.idle()

    def current(self):
        return self.find(".card.current").get_attribute("data-id")


@pytest.fixture
def driver(tmp_path):
    if not (path := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs firefox on the PATH")
    driver = marionette.Marionette(
        bin=path, headless=True, port=0, prefs=OFFLINE, gecko_log=str(tmp_path), startup_timeout=180
    )
    driver.start_session()
    yield driver
    driver.quit(in_app=False)
    driver.cleanup()


def test_label_review_and_ask(serve, texts, words, driver):
    server = serve("pool.csv", encoder=words)
    page = Firefox(driver, server)
    for _ in range(6):
        page.type(page.find(".card.current .text").text.split()[0] + Keys.ENTER)
    name = page.current()
    page.type("spam")
    page.click("#actions .primary")
    assert server.labels()[name] == "spam"
    page.type("z", Keys.CONTROL)
    assert (page.current(), len(server.labels())) == (name, 6)
    page.type("s", Keys.ALT)
    name = page.current()
    page.type("1")
    assert server.labels()[name] == server("/info")["keys"]["1"]

    page.click("#counts button")
    assert page.current() == name
    page.type("f", Keys.ALT)
    page.type("a", Keys.CONTROL)
    page.click("#choices [data-name=fruit]")
    assert list(server.labels().values()) == ["fruit"] * 7

    page.click("nav [data-action=ask]")
    page.type("a wing and a nest" + Keys.ENTER)
    assert page.find(".answer .figure").text == "fruit"
    page.type(Keys.ESCAPE)
    page.type("a", Keys.CONTROL)
    page.type("bird" + Keys.ENTER)
    assert page.find(".answer .figure").text == "bird"


def test_pictures(serve, photos, driver, tmp_path):
    server = serve("photos", encoder=photos)
    page = Firefox(driver, server)
    page.until(lambda: page.find(".card img").get_property("naturalWidth") == 8)
    for name, colour in [("r0", "red"), ("g1", "green")]:
        page.click(f".card[data-id='photos/{name}.png'] img")
        page.type(colour + Keys.ENTER)
    assert server.labels() == {"photos/r0.png": "red", "photos/g1.png": "green"}
    page.type("q", Keys.ALT)
    page.find("[type=file]").send_keys(str(tmp_path / "photos" / "g10.png"))
    assert page.find(".answer .figure").text == "green"
