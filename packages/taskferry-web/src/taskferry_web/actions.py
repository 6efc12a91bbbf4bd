"""What the buttons do. The guard lets these through only when writes are allowed."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from taskferry import InvalidOption, Runtime

from taskferry_web.pages import job_filters
from taskferry_web.rendering import Renderer, url

T = TypeVar("T")


class Actions:
    def __init__(self, runtime: Runtime, render: Renderer) -> None:
        self._runtime = runtime
        self._render = render
        self._changes: Mapping[str, Callable[..., int]] = {
            "cancel": runtime.jobs.cancel,
            "requeue": runtime.jobs.requeue,
            "delete": runtime.jobs.clear,
        }

    def job(self, request: Request) -> Response:
        id, verb = _required(request, "id"), request.path_params["verb"]
        change = _chosen(request, self._changes)
        if verb == "delete" and not _is_confirmed(request):
            return self._ask(request, "job", {"id": id}, change(id, dry_run=True), f"/jobs/{id}")
        count = change(id)
        path = "/jobs" if verb == "delete" and count else f"/jobs/{id}"
        return _go(request, path, did=verb, count=count)

    def jobs(self, request: Request) -> Response:
        """Change every job that matches, after saying how many that is and asking."""
        change, verb = _chosen(request, self._changes), request.path_params["verb"]
        _required(request, "state")
        filters = job_filters(request)
        if not _is_confirmed(request):
            return self._ask(request, "jobs", filters, change(**filters, dry_run=True), "/jobs")
        return _go(request, "/jobs", **filters, did=verb, count=change(**filters))

    def queue(self, request: Request) -> Response:
        jobs = self._runtime.jobs
        _chosen(request, {"pause": jobs.pause, "resume": jobs.resume})(_required(request, "name"))
        return _go(request, "/")

    def schedule(self, request: Request) -> Response:
        schedules, name = self._runtime.schedules, _required(request, "name")
        if request.path_params["verb"] == "run":
            return _go(request, f"/jobs/{schedules.run_now(name).id}")
        _chosen(request, {"pause": schedules.pause, "resume": schedules.resume})(name)
        return _go(request, "/schedules")

    def _ask(
        self, request: Request, scope: str, choice: Mapping[str, object], count: int, back: str
    ) -> Response:
        verb = request.path_params["verb"]
        return self._render(
            request, "confirm", scope=scope, verb=verb, choice=choice, count=count, back=back
        )


def _is_confirmed(request: Request) -> bool:
    return request.query_params.get("confirmed") == "yes"


def _chosen(request: Request, verbs: Mapping[str, T]) -> T:
    if (verb := request.path_params["verb"]) not in verbs:
        raise HTTPException(404)
    return verbs[verb]


def _required(request: Request, name: str) -> str:
    if not (value := request.query_params.get(name, "")).strip():
        raise InvalidOption(f"This action needs {name}= in its address.")
    return value


def _go(request: Request, path: str, /, **query: object) -> Response:
    return RedirectResponse(url(request, path, **query), 303)
