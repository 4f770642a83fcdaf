"""The routes, the page's files, and errors as responses."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Collection
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer
from starlette.requests import ClientDisconnect

from gram_mlx import __version__
from gram_mlx._server import downloads, guards, schemas
from gram_mlx._server.labelling import ConflictError, Labelling
from gram_mlx._server.service import Service
from gram_mlx._server.turns import Predictors, Writers

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_PROBLEMS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The Host or the Origin is not this server's.",
    409: "The page's answer is about something that has changed since. Nothing was changed.",
    413: f"The body is over {guards.MOST_BYTES >> 20} MiB.",
    422: "The request cannot be carried out. Nothing was changed.",
    503: "The server is busy, or lacks disk space, memory or a package. Nothing was changed.",
}
_STATUSES = {
    ClientDisconnect: 400,
    ConflictError: 409,
    ValueError: 422,
    **dict.fromkeys([OSError, MemoryError, ImportError], 503),
}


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
        # This only describes the token. `Guard` checks it.
        dependencies=[Security(HTTPBearer(scheme_name="token", auto_error=False))],
        responses={
            status: {"model": schemas.Problem, "description": meaning}
            for status, meaning in _PROBLEMS.items()
        },
    )
    page = _page()
    for path, endpoint in page.items():
        app.add_route(path, endpoint)
    app.add_middleware(guards.Guard, token=token, hosts=hosts, public={*page, "/openapi.json"})
    app.add_exception_handler(RequestValidationError, guards.refuse_query)
    for kind, status in _STATUSES.items():
        app.add_exception_handler(kind, functools.partial(_failure, status))
    return app


def _routes(service: Service) -> APIRouter:
    """A method's docstring describes its route."""
    router, labelling = APIRouter(route_class=guards.Route), Labelling(service)
    predictors, writers = Predictors(service.predict), Writers()

    def post(path: str, method: Callable[[Any], Any], run: Callable[..., Awaitable[Any]]) -> None:
        @router.post(path)
        @functools.wraps(method)
        async def endpoint(body: Any) -> Any:
            return await run(method, body)

    post("/predict", service.predict, lambda _, body: asyncio.wrap_future(predictors.submit(body)))
    post("/learn", service.learn, writers.run)
    post("/correct", service.correct, writers.run)
    post("/forget", service.forget, writers.run)
    post("/relabel", service.relabel, writers.run)
    post("/describe", service.describe, writers.run)
    post("/explain", service.explain, run_in_threadpool)
    post("/pool/suggest", labelling.suggest, run_in_threadpool)
    post("/pool/find", labelling.find, run_in_threadpool)
    post("/cards", labelling.cards, run_in_threadpool)
    post("/review", labelling.review, run_in_threadpool)
    post("/answer", labelling.answer, writers.run)
    post("/rename", labelling.rename, writers.run)
    router.get("/info")(labelling.info)
    router.get("/examples")(service.examples)
    router.get("/audit")(service.audit)

    @router.get("/media", response_class=Response, responses=_file_of("image/jpeg", "audio/mpeg"))
    def media(id: str) -> Response:
        """The thumbnail or the sound of an example of the pool or the model."""
        data, media_type = service.media(id)
        return Response(data, media_type=media_type)

    @router.get("/labels.csv", response_class=Response, responses=_file_of("text/csv"))
    def labels() -> Response:
        """Each example that the model keeps, with its label."""
        return StreamingResponse(downloads.labels(service), media_type="text/csv")

    @router.get("/predictions.csv", response_class=Response, responses=_file_of("text/csv"))
    def predictions() -> Response:
        """The pool with all its columns, and each row's answer and prediction."""
        return StreamingResponse(downloads.predictions(service), media_type="text/csv")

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


def _failure(status: int, _: Request, error: Exception) -> Response:
    return guards.problem(status, str(error) or type(error).__name__)
