"""Turn a request away before any route sees it: by its Host, Origin, token, size or body.

A bad request costs bounded time and memory, and gets one line that says what is wrong with it.
"""

import asyncio
import json
import secrets
from collections.abc import Callable, Collection, Coroutine
from contextlib import nullcontext
from typing import Any, get_type_hints

from fastapi import HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gram_mlx._server import schemas

MOST_BYTES = 32 << 20
#: Bodies over this size are read, and held in memory, only a few at a time.
LARGE_BYTES, _LARGE_AT_ONCE = 256 << 10, 3
_TOO_LARGE = f"The body is over the limit of {MOST_BYTES >> 20} MiB. Send fewer examples at a time."
_LOOPBACK = {"localhost", "127.0.0.1", "::1"}
#: Parsed, a number takes 32 bytes and a list 56, however few it takes in the body. A string
#: counts as two values.
MOST_VALUES, MOST_LISTS = 1 << 21, 1 << 18
#: A smaller body is parsed in less time than it takes to hand it to a thread.
_QUICK_BYTES = 32 << 10
_NOT_JSON = "The body must be a JSON object, sent with Content-Type: application/json."
_AN_ID = f"give an integer or a text of at most {schemas.MOST_CHARACTERS:,} characters"
_A_LABEL = "give a class that is not blank, a list of tags, a finite number, or a list of them"
#: What to say in place of a line for each type that a value could have had.
_EXPECTED = {
    **dict.fromkeys(["id", "ids", "label"], _AN_ID),
    **dict.fromkeys(["labels", "mapping"], _A_LABEL),
    "classes": "give a list of names that are not blank, or an object of their descriptions",
}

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
            return problem(403, f"The Host {name!r} is not this server's. See --allow-host.")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return problem(403, f"The Origin {origin!r} is another site, which may not call this.")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scope["path"] not in self._public and not (
            scheme.lower() == "bearer" and secrets.compare_digest(token.encode(), self._token)
        ):
            detail = "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`."
            return JSONResponse({"detail": detail}, 401, {"www-authenticate": "Bearer"})
        return problem(413, _TOO_LARGE) if _length(headers) > MOST_BYTES else None


class Route(APIRoute):
    """An endpoint's `body` is parsed here, since FastAPI would hold up all else for a large one."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        if not (schema := get_type_hints(self.endpoint).get("body")):
            return super().get_route_handler()

        async def handle(request: Request) -> Response:
            data = await request.body()
            if "json" not in request.headers.get("content-type", "json").lower():
                return problem(400, _NOT_JSON)
            if len(data) <= _QUICK_BYTES:
                body = _parse(schema, data, json.loads)
            else:
                body = await run_in_threadpool(_parse, schema, data, _loads_in_turns)
            answer = await self.endpoint(body)
            return Response(answer.model_dump_json(), media_type="application/json")

        return handle


def problem(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": schemas.printable(detail)}, status)


def refuse_query(_: Request, error: Any) -> Response:
    fault = error.errors()[0]
    return problem(422, f"{fault['loc'][-1]}: {fault['msg']}.")


def _length(headers: Headers) -> int:
    length = headers.get("content-length", "")
    return int(length) if length.isdecimal() else 0


def _parse(schema: type[BaseModel], body: bytes, loads: Callable[[bytes], Any]) -> BaseModel:
    values, lists = max(body.count(b","), body.count(b'"')), body.count(b"[") + body.count(b"{")
    if values > MOST_VALUES or lists > MOST_LISTS:
        raise HTTPException(413, "The body holds too many values. Send fewer examples at a time.")
    try:
        parsed = loads(body)
    except RecursionError:
        raise HTTPException(422, "The body is nested too deeply.") from None
    except ValueError:
        parsed = None
    if not isinstance(parsed, dict):
        raise HTTPException(400, _NOT_JSON)
    try:
        return schema.model_validate(parsed)
    except ValidationError as error:
        raise HTTPException(422, _causes(error)) from None


def _loads_in_turns(body: bytes) -> Any:
    """`json` lets other threads run only while it is in a function that is written in Python."""
    return json.loads(body, parse_float=lambda text: float(text), parse_int=lambda text: int(text))


def _causes(error: ValidationError) -> str:
    causes: dict[str, str] = {}
    for fault in error.errors(include_url=False, include_context=False, include_input=False)[:20]:
        key, *within = fault["loc"] or ["body"]
        place = f"{key}[{within[0]}]" if within and isinstance(within[0], int) else str(key)
        cause = fault["msg"].removeprefix("Value error, ")
        is_union = len(within) > (place != key)
        causes.setdefault(place[:100], _EXPECTED.get(str(key), cause) if is_union else cause)
    return schemas.printable(" ".join(f"{key}: {causes[key]}." for key in list(causes)[:5]))
