"""Who may call the service, and with what. Every request goes to an app in this process."""

import base64
from pathlib import Path

import pytest

from gram_mlx._server import guards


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
        server("/pool/label", ids=[name], labels=["any"])
    assert "data: URL" in server.error("/predict", examples=[str(secret)])
    assert "data: URL" in server.error("/explain", example=str(secret))
    assert "data: URL" in server.error("/pool/find", like=[str(secret)])
    assert "valid list" in server.error("/predict", examples="photos")

    # Nor does an id that names a file lead to it.
    other = base64.b64encode(Path("photos/g1.png").read_bytes() + b"\0").decode()
    server("/learn", examples=[f"data:image/png;base64,{other}"], labels=["x"], ids=[str(secret)])
    assert "no picture" in server.error(f"/media?id={secret}")
    assert server.get("/media?id=photos/g1.png").content.startswith(b"\xff\xd8")
