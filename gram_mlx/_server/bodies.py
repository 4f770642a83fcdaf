"""Parse a request's body in bounded time and memory, and say in one line what is wrong with it."""

import json
import typing
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError

from gram_mlx._server import schemas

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


class Route(APIRoute):
    """A large body is parsed in a thread, so that other requests are answered meanwhile."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        schema: Any = typing.get_type_hints(self.endpoint).get("body")

        class Parsed(Request):
            async def json(self) -> BaseModel:
                body = await self.body()
                if len(body) <= _QUICK_BYTES:
                    return _parse(schema, body, json.loads)
                return await run_in_threadpool(_parse, schema, body, _loads_in_turns)

        async def handle_parsed(request: Request) -> Response:
            return await handle(Parsed(request.scope, request.receive))

        return handle_parsed


def refuse(_: Request, error: Any) -> Response:
    """For what FastAPI finds itself: a wrong query, or a body that is absent or of another type."""
    fault = error.errors()[0]
    if fault["loc"][0] == "body":
        return JSONResponse({"detail": _NOT_JSON}, 400)
    return JSONResponse({"detail": f"{fault['loc'][-1]}: {fault['msg']}."}, 422)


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
    text = " ".join(f"{place}: {cause}." for place, cause in list(causes.items())[:5])
    return text.encode(errors="backslashreplace").decode()
