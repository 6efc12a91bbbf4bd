"""The ASGI application."""

from collections.abc import Iterable
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route
from taskferry import (
    ConfigError,
    InvalidOption,
    JobNotFound,
    Runtime,
    ScheduleNotFound,
    TaskferryError,
    UnsupportedCapability,
)
from taskferry.model.errors import BadJob
from taskferry.model.text import redact

from taskferry_web.actions import Actions
from taskferry_web.guard import Authorize, Guard
from taskferry_web.metrics import exposition
from taskferry_web.pages import Pages
from taskferry_web.rendering import Renderer

_ASSETS = {"style.css": "text/css", "live.js": "text/javascript", "icon.svg": "image/svg+xml"}
_PROBLEMS: list[tuple[type[Exception], int, str]] = [
    (JobNotFound, 404, "Not found"),
    (ScheduleNotFound, 404, "Not found"),
    (InvalidOption, 400, "That request is not valid"),
    (BadJob, 400, "That request is not valid"),
    (UnsupportedCapability, 501, "This backend cannot show that"),
    (TaskferryError, 503, "The backend is not answering"),
]


def create_app(
    runtime: Runtime,
    *,
    allow_writes: bool = False,
    token: str | None = None,
    authorize: Authorize | None = None,
    allowed_hosts: Iterable[str] = (),
) -> Starlette:
    """The dashboard, to serve or to mount under any prefix.

    It answers only this machine, unless it has a `token` to ask for, or an `authorize` function
    that says whether a request may pass. `allowed_hosts` are the domain names it is reached by.
    """
    if not isinstance(runtime, Runtime):
        raise ConfigError(f"create_app() needs a Runtime, not a {type(runtime).__name__}.")
    guard = Guard(allow_writes, token, authorize, allowed_hosts)
    render = Renderer(runtime, allow_writes)
    pages, actions = Pages(runtime, render), Actions(runtime, render)

    def metrics(_: Request) -> Response:
        try:
            return Response(exposition(runtime), media_type="text/plain; version=0.0.4")
        except TaskferryError as error:
            status, _title, message = _describe(error)
            return PlainTextResponse(message, status)

    def problem(request: Request, error: Exception) -> Response:
        status, title, message = _describe(error)
        retry = status == 503 and request.method == "GET"
        return render(request, "problem", status, title=title, message=message, retry=retry)

    return Starlette(
        routes=[
            Route("/", pages.overview),
            Route("/jobs", pages.jobs),
            Route("/jobs/{id}", pages.job),
            Route("/find", pages.find),
            Route("/failures", pages.failures),
            Route("/workflows", pages.workflows),
            Route("/workflows/{id}", pages.workflow),
            Route("/schedules", pages.schedules),
            Route("/workers", pages.workers),
            Route("/metrics", metrics),
            Route("/static/{name}", _asset),
            Route("/actions/job/{verb}", actions.job, methods=["POST"]),
            Route("/actions/jobs/{verb}", actions.jobs, methods=["POST"]),
            Route("/actions/queue/{verb}", actions.queue, methods=["POST"]),
            Route("/actions/schedule/{verb}", actions.schedule, methods=["POST"]),
        ],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)],
        exception_handlers={TaskferryError: problem, 404: problem},
    )


def _describe(error: Exception) -> tuple[int, str, str]:
    for kind, status, title in _PROBLEMS:
        if isinstance(error, kind):
            return status, title, redact(str(error))
    return 404, "Not found", "The dashboard has no such page."


def _asset(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _ASSETS:
        raise HTTPException(404)
    return FileResponse(
        Path(__file__).with_name("static") / name,
        media_type=_ASSETS[name],
        headers={"Cache-Control": "private, max-age=600"},
    )
