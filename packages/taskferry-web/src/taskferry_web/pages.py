"""What each page asks of the runtime. None of them changes anything."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from taskferry import InvalidOption, JobNotFound, Runtime, State, UnsupportedCapability

from taskferry_web import charts, graph
from taskferry_web.rendering import Renderer, url

_WINDOWS = {"5m": 300, "1h": 3600, "6h": 21600, "24h": 86400, "7d": 604800}
_ROWS = 50
_WORKFLOW_ROWS = 25


def job_filters(request: Request) -> dict[str, Any]:
    """The filters in the address. A form sends its empty fields too."""
    names = ("state", "queue", "task", "group", "error")
    found = {name: text for name in names if (text := request.query_params.get(name, "").strip())}
    if "state" in found:
        found["state"] = State.parse(found["state"])
    return found


class Pages:
    def __init__(self, runtime: Runtime, render: Renderer) -> None:
        self._runtime = runtime
        self._render = render

    async def overview(self, request: Request) -> Response:
        window = request.query_params.get("window", "1h")
        if window not in _WINDOWS:
            raise InvalidOption(f"The window must be one of: {', '.join(_WINDOWS)}.")
        queue = request.query_params.get("queue") or None
        # Side by side, since each of the first two may count every job.
        stats, series, ages, workers = await asyncio.gather(
            run_in_threadpool(self._runtime.jobs.stats),
            run_in_threadpool(self._runtime.activity.series, window, queue),
            run_in_threadpool(self._runtime.activity.oldest_ready),
            run_in_threadpool(self._runtime.workers.list),
        )
        queues = stats.queue_names
        slowest = [interval.p95_wait for interval in series]
        longest = charts.time_ceiling(slowest)
        return await run_in_threadpool(
            self._render,
            request,
            "overview",
            stats=stats,
            serving={name: sum(worker.serves(name) for worker in workers) for name in queues},
            ages=ages,
            workers=workers,
            queue=queue,
            window=window,
            windows=_WINDOWS,
            series=series,
            most=charts.count_ceiling([each.succeeded + each.failed for each in series]),
            longest=longest,
            median=charts.line([interval.median_wait for interval in series], longest),
            p95=charts.line(slowest, longest),
        )

    def jobs(self, request: Request) -> Response:
        filters = job_filters(request)
        found = _page(request, partial(self._runtime.jobs.list, **filters), _ROWS)
        return self._render(request, "jobs", filters=filters, **found)

    def job(self, request: Request) -> Response:
        job = self._runtime.get(request.path_params["id"]).info()
        explanation = preview = None
        # An engine may know a job's state without having a store.
        with suppress(UnsupportedCapability):
            explanation, preview = self._runtime.jobs.explain(job), self._runtime.jobs.preview(job)
        return self._render(request, "job", job=job, explanation=explanation, preview=preview)

    def find(self, request: Request) -> Response:
        """Go to a job by its id or the start of it, or to a workflow or group."""
        text = request.query_params.get("q", "").strip()
        if not text:
            return RedirectResponse(url(request, "/jobs"), 303)
        with suppress(JobNotFound):
            job = self._runtime.get(self._runtime.jobs.complete(text)).info()
            return RedirectResponse(url(request, f"/jobs/{job.id}"), 303)
        members = self._runtime.jobs.list(group=text, limit=1)
        if not members:
            raise JobNotFound(f"No job, workflow or group is called {text!r}.")
        workflow, group = members[0].workflow, members[0].group
        if workflow and (text == workflow or text != group):
            return RedirectResponse(url(request, f"/workflows/{workflow}"), 303)
        return RedirectResponse(url(request, "/jobs", group=text), 303)

    async def failures(self, request: Request) -> Response:
        groups, total = await asyncio.gather(
            run_in_threadpool(self._runtime.jobs.failures),
            run_in_threadpool(self._runtime.jobs.count, state=State.FAILED),
        )
        return self._render(request, "failures", groups=groups[:_ROWS], total=total)

    def workflows(self, request: Request) -> Response:
        found = _page(request, self._runtime.activity.workflows, _WORKFLOW_ROWS)
        return self._render(request, "workflows", **found)

    def workflow(self, request: Request) -> Response:
        workflow, steps = self._runtime.activity.graph(request.path_params["id"])
        return self._render(
            request,
            "workflow",
            workflow=workflow,
            drawing=graph.draw(steps),
            width=graph.WIDTH,
            height=graph.HEIGHT,
        )

    def schedules(self, request: Request) -> Response:
        found = _page(request, self._runtime.schedules.list, _ROWS)
        return self._render(request, "schedules", **found)

    def workers(self, request: Request) -> Response:
        return self._render(request, "workers", workers=self._runtime.workers.list())


def _page(request: Request, fetch: Callable[..., Sequence[object]], size: int) -> dict[str, Any]:
    rows = fetch(limit=size + 1, after=request.query_params.get("after") or None)
    return {"rows": rows[:size], "more": len(rows) > size}
