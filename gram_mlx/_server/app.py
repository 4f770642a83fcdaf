"""The routes, the page's files, and errors as responses."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, StreamingResponse

from gram_mlx import __version__
from gram_mlx._server import bodies, downloads, schemas
from gram_mlx._server.batching import Batcher, can_batch
from gram_mlx._server.guards import MOST_BYTES, Guard
from gram_mlx._server.labelling import ConflictError, Labelling
from gram_mlx._server.service import Service

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_PROBLEMS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The Host or the Origin is not this server's.",
    409: "The page's answer is about something that has changed since. Nothing was changed.",
    413: f"The body is over {MOST_BYTES >> 20} MiB.",
    422: "The request cannot be carried out. Nothing was changed.",
    503: "The server is busy, or lacks disk space, memory or a package. Nothing was changed.",
}
MOST_WRITERS = 128  # That wait for their turn.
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
    app.add_exception_handler(RequestValidationError, bodies.refuse)
    app.add_exception_handler(ConflictError, _failing_with(409))
    app.add_exception_handler(ValueError, _failing_with(422))
    for error in (OSError, MemoryError, ImportError):
        app.add_exception_handler(error, _failing_with(503))
    return app


def _routes(service: Service) -> APIRouter:
    router, labelling = APIRouter(route_class=bodies.Route), Labelling(service)
    # Predictions have threads of their own, which no other request can use up.
    batcher, predictors = Batcher(service.predict), ThreadPoolExecutor(4)

    @router.post("/predict")
    async def predict(body: schemas.Predict) -> schemas.Predictions:
        """A prediction for each example. It does not wait for a change that is under way."""
        if can_batch(body):
            return await asyncio.wrap_future(batcher.submit(body))
        return await asyncio.wrap_future(predictors.submit(service.predict, body))

    # Each of these methods takes the request's body, and its docstring describes the route.
    in_turn = _Writers().in_turn
    methods: dict[str, Callable[..., Any]] = {
        "/learn": in_turn(service.learn),
        "/correct": in_turn(service.correct),
        "/forget": in_turn(service.forget),
        "/relabel": in_turn(service.relabel),
        "/describe": in_turn(service.describe),
        "/explain": service.explain,
        "/pool/suggest": labelling.suggest,
        "/pool/find": labelling.find,
        "/cards": labelling.cards,
        "/review": labelling.review,
        "/answer": in_turn(labelling.answer),
        "/rename": in_turn(labelling.rename),
    }
    for path, method in methods.items():
        router.post(path)(method)
    router.get("/info")(labelling.info)

    @router.get("/examples")
    def examples(
        label: str | None = None, after: str | None = None, limit: Limit = 100
    ) -> schemas.Cards:
        """The kept examples, or those of a class or tag, by id. Go on `after` the last id."""
        return service.examples(label, after, limit)

    @router.get("/audit")
    def audit(limit: Limit = 100) -> schemas.Audit:
        """The estimated accuracy, and the labels that look most wrong."""
        return service.audit(limit)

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


class _Writers:
    """Changes are made in the order in which they came. One that waits holds no thread."""

    def __init__(self) -> None:
        self._thread, self._waiting = ThreadPoolExecutor(1), 0

    def in_turn(self, method: Callable[[Any], Any]) -> Callable[[Any], Awaitable[Any]]:
        @functools.wraps(method)
        async def endpoint(body: Any) -> Any:
            if self._waiting >= MOST_WRITERS:
                raise BlockingIOError("Too many changes are waiting. Send this one again later.")
            self._waiting += 1
            try:
                return await asyncio.wrap_future(self._thread.submit(method, body))
            finally:
                self._waiting -= 1

        return endpoint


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
