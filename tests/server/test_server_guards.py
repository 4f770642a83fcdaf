"""Who may call the service, and with what. Every request goes to an app in this process."""

import base64
import builtins
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from benchmarks.serving import Client
from gram_mlx import Learner
from gram_mlx._server import connections, guards, turns


def test_every_route_needs_the_token(serve):
    server = serve()
    token = server.headers.pop("Authorization").split()[1]
    paths = server("/openapi.json")["paths"]
    assert {"/info", "/predict", "/learn", "/correct", "/forget", "/explain"} < paths.keys()
    for path, methods in paths.items():
        for given in ("", "Bearer ", f"Bearer {token}x", f"Basic {token}", "Bearer é"):
            headers = {"Authorization": given.encode()}
            response = server.request(*methods, f"{path}?token={token}", headers=headers)
            assert response.status_code == 401


def test_the_page_is_public_and_loads_nothing_from_elsewhere(serve):
    server = serve()
    del server.headers["Authorization"]
    response = server.get("/")
    assert response.headers["content-type"].startswith("text/html")
    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert server.get("/page/%2e%2e/served.py").status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8765", "Origin": "http://localhost:8765"}, 200),
        ({"Host": "127.0.0.1:1"}, 200),
        ({"Host": "[::1]:8765"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Host": "Proxy.test", "Origin": "https://proxy.test"}, 200),
        ({"Host": "other.test"}, 403),
        ({"Host": "localhost.other.test:8765"}, 403),
        ({"Host": "other.test", "Origin": "http://other.test"}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "http://localhost:9"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
@pytest.mark.parametrize("path", ["/", "/info"])
def test_host_and_origin(serve, path, headers, status):
    assert serve().get(path, headers=headers).status_code == status


def test_bodies_and_batches_have_limits(serve, monkeypatch):
    server = serve()
    assert "at most 1000" in server.error("/predict", examples=[[1.0]] * 1001)
    monkeypatch.setattr(guards, "MOST_BYTES", 100)
    assert "limit" in server.error("/predict", 413, examples=[[1.0]] * 100)
    assert server.post("/predict", content=iter([b" " * 60] * 2)).status_code == 413


def test_no_path_from_a_request_is_opened(serve, photos):
    secret = Path("photos/r0.png").rename("secret.png")
    server = serve("photos", encoder=photos)
    for _ in ("before there is a model", "and after"):
        assert "data: URL" in server.error("/learn", examples=[str(secret)], labels=["red"])
        assert "no picture" in server.error(f"/media?id={secret}")
        name = server("/pool/suggest", n=1)["examples"][0]["id"]
        server.answer([name], ["any"])
    assert "data: URL" in server.error("/predict", examples=[str(secret)])
    assert "data: URL" in server.error("/explain", example=str(secret))
    assert "data: URL" in server.error("/pool/find", like=[str(secret)])
    assert "A phrase finds only" in server.error("/pool/find", phrase=str(secret))
    assert "valid list" in server.error("/predict", examples="photos")

    # Nor does an id that names a file lead to it.
    other = base64.b64encode(Path("photos/g1.png").read_bytes() + b"\0").decode()
    server("/learn", examples=[f"data:image/png;base64,{other}"], labels=["x"], ids=[str(secret)])
    assert "no picture" in server.error(f"/media?id={secret}")
    assert server.get("/media?id=photos/g1.png").content.startswith(b"\xff\xd8")


@pytest.mark.parametrize("takes", ["vectors", "rows"])
def test_no_value_of_a_request_names_a_file(serve, blobs, monkeypatch, takes):
    Path("secret.csv").write_text("a,b\n1,2\n")
    rows = [{"size": at / 2, "kind": "xy"[at % 2]} for at in range(30)]
    server, opened, real_open = serve(), [], builtins.open
    server("/learn", **blobs | ({"examples": rows} if takes == "rows" else {}))
    monkeypatch.setattr(
        builtins, "open", lambda path, *a, **k: opened.append(str(path)) or real_open(path, *a, **k)
    )
    for example in ("secret.csv", {"size": 1, "kind": {"path": "secret.csv"}}):
        server.error("/explain", example=example)
        server.error("/predict", examples=[example])
    assert not any("secret" in path for path in opened)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (json.dumps({"examples": [["0.5"] * 768] * 1000}), 422),
        (json.dumps({"examples": [[1]], "labels": [[None] * 1000] * 1000}), 422),
        ('{"examples": [{"a": %s}]}' % ("[" * 600 + "]" * 600), 422),
        ('{"examples": [{"a": %s}]}' % ("[" * 100_000 + "]" * 100_000), 422),
        ('{"examples": [[1%s]]}' % ("0" * 400), 422),
        ('{"examples": [%s[]]}' % ("[]," * 300_000), 413),
    ],
    ids=["strings", "nulls", "nested", "nested deeper", "huge integer", "many lists"],
)
def test_a_bad_body_gets_one_short_error(serve, body, status):
    response = serve().post("/learn", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == status
    assert len(response.text) < 400


def test_waiting_writers_are_bounded_and_hold_up_no_prediction(serve, words, monkeypatch):
    monkeypatch.setattr(turns, "MOST_WRITERS", 45)
    server = serve(encoder=words)
    server("/learn", examples=["ripe fruit", "steel tool"], labels=["fruit", "tool"])
    address = f"http://127.0.0.1:{server.listen()}/#token={server.token}"
    vector, is_full = words.encode(["steel tool"])[0].tolist(), threading.Event()

    def call(route, **body):
        with closing(Client(address)) as client:
            try:
                return client(route, **body)
            except RuntimeError:
                is_full.set()

    words.go.clear()
    with ThreadPoolExecutor(46) as threads:
        try:
            for n in range(46):
                threads.submit(call, "/learn", examples=[f"ripe {n}"], labels=["fruit"])
            assert is_full.wait(60)
            for examples in ([vector], [vector, vector]):
                assert call("/predict", examples=examples)["predictions"][0]["label"] == "tool"
            assert call("/info")["examples"] == 2
        finally:
            words.go.set()
    assert Learner.load("m.gram", words).info().examples == 2 + 45


@pytest.mark.parametrize("why", ["too many", "too long"])
def test_idle_connections_are_closed(serve, monkeypatch, why):
    monkeypatch.setattr(connections, "PATIENCE", 0.2 if why == "too long" else 1000)
    monkeypatch.setattr(connections, "_DESCRIPTORS", 64)
    server = serve()
    port, token = server.listen(), server.token
    with ExitStack() as stack:
        idle = []
        for _ in range(30 if why == "too many" else 2):
            idle.append(stack.enter_context(socket.create_connection(("127.0.0.1", port), 60)))
            time.sleep(0.002)
        assert [each.recv(1) for each in idle[:2]] == [b"", b""]
        with closing(Client(f"http://127.0.0.1:{port}/#token={token}")) as call:
            assert call("/info")["examples"] == 0
