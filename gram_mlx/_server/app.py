"""The routes, the page's files, and errors as responses."""

import asyncio
from collections.abc import Callable, Collection
from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from gram_mlx import __version__
from gram_mlx._server import downloads, schemas
from gram_mlx._server.batching import Batcher, can_batch
from gram_mlx._server.guards import MOST_BYTES, Guard
from gram_mlx._server.service import Service

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_PROBLEMS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The Host or the Origin is not this server's.",
    413: f"The body is over {MOST_BYTES >> 20} MiB.",
    422: "The request cannot be carried out. Nothing was changed.",
    503: "The server lacks disk space, memory or a package. Nothing was changed.",
}
Offset = Annotated[int, Query(ge=0)]
Limit = Annotated[int, Query(ge=0, le=schemas.MOST_EXAMPLES)]


def create_app(service: Service, token: str, hosts: Collection[str] = ()) -> FastAPI:
    """`hosts` are the names of this server, other than those of loopback."""
    app = FastAPI(
        title="gram-mlx",
        version=__version__,
        summary="A live model. Bodies have the arguments of the `Learner` method as keys.",
        docs_url=None,  # FastAPI's pages of documentation load scripts from the network.
        redoc_url=None,
    )
    app.include_router(
        _routes(service),
        responses={
            status: {"model": schemas.Problem, "description": meaning}
            for status, meaning in _PROBLEMS.items()
        },
    )
    describe, scheme = app.openapi, {"token": {"type": "http", "scheme": "bearer"}}

    def describe_with_token() -> dict[str, Any]:
        """`Guard` checks the token, so FastAPI does not know of it."""
        description: dict[str, Any] = describe() | {"security": [{"token": []}]}
        description["components"]["securitySchemes"] = scheme
        return description

    app.openapi = describe_with_token  # type: ignore[method-assign]
    page = _page()
    for path, endpoint in page.items():
        app.add_route(path, endpoint)
    app.add_middleware(Guard, token=token, hosts=hosts, public={*page, "/openapi.json"})
    app.add_exception_handler(RequestValidationError, _invalid)
    app.add_exception_handler(ValueError, _failing_with(422))
    for error in (OSError, MemoryError, ImportError):
        app.add_exception_handler(error, _failing_with(503))
    return app


def _routes(service: Service) -> APIRouter:
    router, batcher = APIRouter(), Batcher(service.predict)

    @router.post("/predict")
    async def predict(body: schemas.Predict) -> schemas.Predictions:
        """A prediction for each example. It does not wait for a change that is under way."""
        if can_batch(body):
            return await asyncio.wrap_future(batcher.submit(body))
        return await run_in_threadpool(service.predict, body)

    # Each of these methods takes the request's body, and its docstring describes the route.
    methods: dict[str, Callable[..., Any]] = {
        "/learn": service.learn,
        "/correct": service.correct,
        "/forget": service.forget,
        "/relabel": service.relabel,
        "/explain": service.explain,
        "/pool/suggest": service.suggest,
        "/pool/find": service.find,
        "/pool/predict": service.guess,
        "/pool/label": service.label,
    }
    for path, method in methods.items():
        router.post(path)(method)
    router.get("/info")(service.info)

    @router.get("/examples")
    def examples(label: str | None = None, offset: Offset = 0, limit: Limit = 100) -> schemas.Cards:
        """The examples that the model keeps, or those with one class or tag."""
        return service.examples(label, slice(offset, offset + limit))

    @router.get("/audit")
    def audit(
        label: str | None = None,
        predicted: str | None = None,
        offset: Offset = 0,
        limit: Limit = 100,
    ) -> schemas.Audit:
        """The estimated accuracy, and the suspects: all, or those of one confusion."""
        return service.audit(label, predicted, slice(offset, offset + limit))

    @router.get("/media", response_class=Response, responses=_file_of("image/jpeg", "audio/mpeg"))
    def media(id: str) -> Response:
        """The thumbnail or the sound of an example of the pool or the model."""
        data, media_type = service.media(id)
        return Response(data, media_type=media_type)

    @router.get("/labels.csv", response_class=Response, responses=_file_of("text/csv"))
    def labels() -> Response:
        """Each example that the model keeps, with its label."""
        return Response(downloads.labels(service), media_type="text/csv")

    @router.get("/predictions.csv", response_class=Response, responses=_file_of("text/csv"))
    def predictions() -> Response:
        """Each example of the pool, with its prediction."""
        return Response(downloads.predictions(service), media_type="text/csv")

    return router


def _file_of(*media_types: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {} for media_type in media_types}}}


def _page() -> dict[str, Callable[[Request], Response]]:
    """An endpoint for each of the page's files, by its path."""

    def sending(file: Any) -> Callable[[Request], Response]:
        media_type = _MEDIA_TYPES.get(file.name.rpartition(".")[2])
        return lambda _: Response(file.read_bytes(), media_type=media_type)

    own, style = files("gram_mlx._server") / "page", files("gram_mlx._evaluation") / "style.css"
    endpoints = {f"/page/{file.name}": sending(file) for file in [*own.iterdir(), style]}
    return endpoints | {"/": endpoints["/page/index.html"]}


def _failing_with(status: int) -> Callable[[Request, Exception], Response]:
    def respond(_: Request, error: Exception) -> Response:
        # A message may quote a file's name or a text that is not valid Unicode.
        detail = (str(error) or type(error).__name__).encode(errors="backslashreplace").decode()
        return JSONResponse({"detail": detail}, status)

    return respond


def _invalid(request: Request, error: Any) -> Response:
    """One line for each key that is wrong, in place of a line for each type that it could have."""
    causes: dict[str, str] = {}
    for fault in error.errors():
        path = fault["loc"][1:]
        if fault["type"] == "json_invalid" or not path:
            cause = "The body must be a JSON object, sent with Content-Type: application/json."
            return _failing_with(400)(request, ValueError(cause))
        key, *within = path
        place = f"{key}[{within[0]}]" if within and isinstance(within[0], int) else str(key)
        is_union = len(within) > (place != key)
        causes.setdefault(place, _EXPECTED.get(key, fault["msg"]) if is_union else fault["msg"])
    detail = " ".join(f"{place}: {cause}." for place, cause in list(causes.items())[:5])
    return _failing_with(422)(request, ValueError(detail))


_AN_EXAMPLE = "Input should be a list of finite numbers, a text, a data: URL, or an object of cells"
_AN_ID = f"Input should be an integer or a text of at most {schemas.MOST_CHARACTERS:,} characters"
_EXPECTED = {
    **dict.fromkeys(["example", "examples", "like"], _AN_EXAMPLE),
    **dict.fromkeys(["id", "ids", "exclude", "label"], _AN_ID),
    "labels": "Input should be a class, a list of tags, a finite number, or a list of them",
}
