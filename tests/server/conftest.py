import socket
import threading
import time
import zlib
from contextlib import ExitStack, closing
from unittest import mock

import numpy as np
import pytest

pytest.importorskip("fastapi")

from fastapi.testclient import TestClient

from gram_mlx import Files
from gram_mlx._server.app import create_app
from gram_mlx._server.connections import server_for
from gram_mlx._server.pool import Pool
from gram_mlx._server.served import ServedModel
from gram_mlx._server.service import Service

TOKEN = "open-sesame"


class Words:
    """Counts a text's words. It encodes only while `go` is set."""

    tag = "words"

    def __init__(self):
        self.go = threading.Event()
        self.go.set()

    def encode(self, items):
        if not all(isinstance(item, str) for item in items):
            raise ValueError("Give texts.")
        vectors = np.full((len(items), 64), 0.01)
        for vector, text in zip(vectors, items, strict=True):
            for word in text.lower().split():
                vector[zlib.crc32(word.encode()) % 64] += 1
        assert self.go.wait(60)
        return vectors


class Server(TestClient):
    """The service in this process, with a client that has the token."""

    token = TOKEN

    def __init__(self, path, *pool, reading=None, wait=True, **given):
        self.parts = ExitStack()
        with self.parts as parts:
            self.model = parts.enter_context(closing(ServedModel(path, n_components=256, **given)))
            files = Files(*pool, **reading or {}) if pool else None
            self.pool = Pool(self.model, files)
            parts.enter_context(self.pool.encoding())
            self.parts = parts.pop_all()
        self.service = Service(self.model, self.pool)
        app = create_app(self.service, TOKEN, ["proxy.test"])
        super().__init__(app, "http://localhost", headers={"Authorization": f"Bearer {TOKEN}"})
        deadline = time.monotonic() + 60
        while wait and self("/info")["pool"]["busy"] and time.monotonic() < deadline:
            time.sleep(0.01)

    def __call__(self, route, **body):
        response = self.post(route, json=body) if body else self.get(route)
        assert response.status_code == 200, response.text
        return response.json()

    def error(self, route, status=422, **body):
        response = self.post(route, json=body) if body else self.get(route)
        assert response.status_code == status, response.text
        return response.json()["detail"]

    def labels(self):
        return {each["id"]: each["label"] for each in self("/examples?limit=1000")["examples"]}

    def answer(self, ids, labels):
        """Label examples as the page does."""
        cards = self("/cards", ids=list(ids))["examples"]
        answers = [
            {"id": card["id"], "key": card["key"], "was": card["label"], "label": label}
            for card, label in zip(cards, labels, strict=True)
        ]
        names = [str(name) for label in labels for name in np.ravel(label)]
        return self("/answer", answers=answers, new_classes=names)

    def listen(self, port=0):
        """Also answer over HTTP on this machine, and give the port."""
        listener, running = socket.create_server(("127.0.0.1", port)), server_for(self.app)
        self.port = listener.getsockname()[1]
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        self.parts.callback(thread.join)
        self.parts.callback(setattr, running, "should_exit", True)
        return self.port

    def stop(self):
        self.parts.close()

    def kill(self):
        """Stop with no time to save."""
        with mock.patch.object(self.model, "save"):
            self.stop()


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Starts servers of m.gram, in an empty folder, and stops them at the end."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRAM_MLX_CACHE", str(tmp_path / "cache"))
    with ExitStack() as stack:

        def start(*pool, path="m.gram", **given):
            server = Server(path, *pool, **given)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture
def words():
    return Words()


@pytest.fixture
def blobs():
    """30 vectors in three classes, as the keys of /learn."""
    X = np.random.default_rng(0).normal(size=(30, 40)) + 8 * np.eye(40)[np.arange(30) // 10]
    labels = [name for name in "abc" for _ in range(10)]
    return {"examples": X.tolist(), "labels": labels, "ids": [f"r{row}" for row in range(30)]}


@pytest.fixture
def texts(serve, tmp_path):
    """pool.csv, with 45 texts. Each starts with the name of its class."""
    topics = {"fruit": "ripe sweet", "tool": "steel sharp", "bird": "wing nest"}
    lines = [f"{name} {said} number{n}" for n in range(15) for name, said in topics.items()]
    (tmp_path / "pool.csv").write_text("\n".join(["text", *lines]) + "\n")
    return lines


@pytest.fixture
def photos(serve, tmp_path):
    """The folder `photos`, with 12 red, green or blue pictures. Gives an encoder for them."""
    pillow = pytest.importorskip("PIL.Image")
    (tmp_path / "photos").mkdir()
    for number in range(12):
        pixels = np.random.default_rng(number).integers(0, 90, (8, 8, 3), np.uint8)
        pixels[..., number % 3] += 160
        pillow.fromarray(pixels).save(tmp_path / "photos" / f"{'rgb'[number % 3]}{number}.png")

    class Colours:
        tag = "colours"

        def encode(self, items):
            from gram_mlx.encoders._pictures import read_picture

            return np.array([read_picture(item, 8).mean(axis=(0, 1)) for item in items])

    return Colours()
