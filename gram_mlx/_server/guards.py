"""Turn a request away before any route sees it: by its Host, Origin, token or size."""

import asyncio
import secrets
from collections.abc import Collection
from contextlib import nullcontext

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 32 << 20
#: Bodies over this size are read, and held in memory, only a few at a time.
LARGE_BYTES, _LARGE_AT_ONCE = 256 << 10, 3
_TOO_LARGE = f"The body is over the limit of {MOST_BYTES >> 20} MiB. Send fewer examples at a time."
_LOOPBACK = {"localhost", "127.0.0.1", "::1"}

#: On every response. The page may load and call nothing but this server, and may not be framed.
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        b"img-src blob: data:; media-src blob: data:; base-uri 'none'; form-action 'none'; "
        b"frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]


class Guard:
    """ASGI middleware. Only the `public` paths, which hold no data, need no token."""

    def __init__(
        self, app: ASGIApp, token: str, hosts: Collection[str], public: Collection[str]
    ) -> None:
        self._app, self._token, self._public = app, token.encode(), public
        self._hosts = _LOOPBACK | {host.lower() for host in hosts}
        #: Predictions take their own turns, so that they never wait behind changes.
        self._turns = {each: asyncio.Semaphore(_LARGE_AT_ONCE) for each in (True, False)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MOST_BYTES:  # A chunked body states no length beforehand.
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        headers = Headers(scope=scope)
        if rejection := self._rejection(scope, headers):
            return await rejection(scope, receive, send_with_headers)
        is_large = "transfer-encoding" in headers or _length(headers) > LARGE_BYTES
        async with self._turns[scope["path"] == "/predict"] if is_large else nullcontext():
            await self._app(scope, receive_within_limit, send_with_headers)

    def _rejection(self, scope: Scope, headers: Headers) -> JSONResponse | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        name = (host if host.endswith("]") else host.rsplit(":", 1)[0]).strip("[]")
        # Another site can point a name of its own at this address, and then read our answers.
        if name not in self._hosts and name != (scope.get("server") or [None])[0]:
            return _error(403, f"The Host {name!r} is not this server's. See --allow-host.")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return _error(403, f"The Origin {origin!r} is another site, which may not call this.")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scope["path"] not in self._public and not (
            scheme.lower() == "bearer" and secrets.compare_digest(token.encode(), self._token)
        ):
            remedy = "Send it as `Authorization: Bearer TOKEN`."
            response = _error(401, f"The token is missing or wrong. {remedy}")
            response.headers["www-authenticate"] = "Bearer"
            return response
        return _error(413, _TOO_LARGE) if _length(headers) > MOST_BYTES else None


def _length(headers: Headers) -> int:
    length = headers.get("content-length", "")
    return int(length) if length.isdecimal() else 0


def _error(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": detail}, status)
