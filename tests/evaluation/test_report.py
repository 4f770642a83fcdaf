"""The HTML report."""

import os
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from support import blobs, small

from gram_mlx import GramRegressor, GramTagger, audit

ODD = [
    "<b>bold</b>",
    '"><img src=x>',
    "</table><script>document.title='ran'</script>",
    "{{ 7*7 }} &amp;",
]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def odd_report(tmp_path):
    X, y = blobs(4, 10, 1)
    X, y = np.r_[X, X[:1]], np.array(ODD)[np.r_[y, 1]]
    found = audit(small().fit(X, y), X, y)
    texts = {at: f"<i>text {at}" for at in found.mistakes}
    ids = [f"<u>id {at}" for at in range(len(X))]
    replace(found, ids=ids, _examples=texts).save_report(tmp_path / "r.html")
    return found, tmp_path / "r.html"


def test_users_text_stays_text_and_nothing_is_loaded(odd_report):
    found, path = odd_report
    page, first = Page(path), found.mistakes[0]
    assert not {"b", "i", "u", "img", "script", "link"} & set(page.tags)
    assert {*ODD, f"<i>text {first}", f"<u>id {first}", f"{found.accuracy:.1%}"} <= set(page.texts)
    assert page.links == ["#mistakes", "#confusions", "#labels", "#duplicates"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_in_a_browser(odd_report, tmp_path):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = ["chromium", *flags, odd_report[1].as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "<title>gram-mlx: Leave-one-out accuracy" in dom
    assert "<bdi>&lt;b&gt;bold&lt;/b&gt;</bdi>" in dom


def test_a_thousand_classes_are_all_listed_in_a_small_page(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(2000, 32)), np.arange(2000) // 2 + 5000
    audit(small().fit(X, y), X, y).save_report(tmp_path / "r.html")
    assert set(map(str, y)) <= set(Page(tmp_path / "r.html").texts)
    assert (tmp_path / "r.html").stat().st_size < 600_000


def test_tags_and_numbers(tmp_path):
    X, _ = blobs(2, 20, 2)
    for estimator, y, heading in [
        (GramTagger(50), X[:, :3] > 1, "average precision"),
        (GramTagger(50), [[]] * 40, "By tag"),
        (GramRegressor(50), X[:, 0], "mean absolute error"),
    ]:
        audit(estimator.fit(X, y), X, y).save_report(tmp_path / "r.html")
        assert heading in Page(tmp_path / "r.html").texts


def test_thumbnails_are_of_the_pictures_that_were_learned(cli, photos, tiny_dino, tmp_path):
    stray = photos / "green" / "stray.png"
    (photos / "red" / "0.png").rename(stray)
    cli("learn m photos --components 300 --encoder", tiny_dino)
    suspects = cli.json("audit m --report r.html")["suspects"]
    assert suspects[0]["id"].endswith("stray.png")

    def thumbnails():
        return sum(link.startswith("data:image/jpeg") for link in Page(tmp_path / "r.html").links)

    assert thumbnails() == len(suspects)
    shutil.copy(photos / "blue" / "0.png", stray)
    cli("audit m --report r.html")
    assert thumbnails() == len(suspects) - 1
