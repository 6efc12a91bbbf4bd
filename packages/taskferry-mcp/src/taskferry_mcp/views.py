"""The tools that only read."""

import contextlib
import inspect
from typing import Annotated, Any

import msgspec
from pydantic import Field
from taskferry import Capability, Job, Runtime, State, UnsupportedCapability, WaitTimeout
from taskferry.model.reports import WorkerInfo
from taskferry.model.text import redact

from taskferry_mcp.replies import LONG, PAGE, PageSize, Position, Reply, brief, clip, fitting, page

JobId = Annotated[str, Field(max_length=100, description="A job's id, or a unique prefix of it.")]
StateName = Annotated[str | None, Field(description=f"One of: {', '.join(State)}.")]
ErrorType = Annotated[str | None, Field(description="The latest error's type: 'ValueError'.")]

_LATEST_ATTEMPTS = 10
_RUNNING_SHOWN = 20
_LONGEST_RESULT = 200_000
_SUMMARY = ("id", "task", "queue", "state", "label", "group", "created_at", "finished_at")


class Catalogue:
    """What the application offers. These need no database."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def list_tasks(self, search: str = "", limit: PageSize = 50, after: Position = 0) -> Reply:
        """List the application's tasks, with their signatures, descriptions and default options.

        `search` keeps those whose name or description holds that text.
        """
        tasks = [
            {
                "name": target.name,
                "signature": str(target.signature),
                "description": inspect.getdoc(target.function) or "",
                "defaults": {name: repr(value) for name, value in target.defaults.items()} or None,
            }
            for target in self._runtime.registry.tasks()
        ]
        wanted = search.strip().lower()
        found = [t for t in tasks if wanted in f"{t['name']} {t['description']}".lower()]
        reply = page("tasks", found, after, limit)
        if not tasks:
            reply["note"] = "No @task is loaded. Start the server with an --app that imports some."
        return reply

    def get_capabilities(self) -> Reply:
        """What each backend can do. One without `state` cannot say what became of its jobs."""
        runtime = self._runtime
        return {
            "default": runtime.config.default,
            "backends": {
                name: [each.value for each in Capability if each in runtime.capabilities(name)]
                for name in runtime.config.backends
            },
        }


class Views:
    """What the backends hold."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._jobs = runtime.jobs

    def get_stats(
        self, backend: str | None = None, limit: PageSize = 50, after: Position = 0
    ) -> Reply:
        """Count the jobs in each state, in all and by queue, and say which queues are paused."""
        stats = self._jobs.stats(backend)
        queues = [
            {"name": name, "paused": name in stats.paused, "states": stats.queues.get(name, {})}
            for name in stats.queue_names
        ]
        totals = {"jobs": stats.total, "states": brief(stats.states)}
        return totals | page("queues", queues, after, limit)

    def list_jobs(
        self,
        state: StateName = None,
        queue: str | None = None,
        task: str | None = None,
        group: str | None = None,
        error: ErrorType = None,
        backend: str | None = None,
        limit: PageSize = 20,
        after: Annotated[str | None, Field(description="`next` from the previous page.")] = None,
    ) -> Reply:
        """List the jobs that match every filter given, newest first."""
        jobs = self._jobs.list(
            state=state,
            queue=queue,
            task=task,
            group=group,
            error=error,
            backend=backend,
            limit=limit + 1,
            after=after,
        )
        shown = fitting(jobs[:limit], _summary)
        return {"jobs": shown, "next": shown[-1]["id"] if len(shown) < len(jobs) else None}

    def get_job(self, id: JobId) -> Reply:
        """One job: its state, options, progress, latest attempts and traceback.

        Its arguments and result are shown as short Python text. get_result has more of the result.
        """
        job = self._runtime.get(self._jobs.complete(id)).info()
        fields = job.as_dict()
        fields["attempt_count"] = len(job.attempts)
        fields["attempts"] = [
            {**msgspec.structs.asdict(attempt), "error": attempt.error and str(attempt.error)}
            for attempt in job.attempts[-_LATEST_ATTEMPTS:]
        ]
        reply: Reply = brief(fields)
        if job.error and job.error.traceback:
            reply["traceback"] = clip(job.error.traceback, LONG)
        # A backend can know a job's state without having a store to read these from.
        with contextlib.suppress(UnsupportedCapability):
            arguments, result = self._jobs.preview(job.id)
            reply["arguments"] = redact(arguments)
            if result is not None:
                reply["result"] = redact(result)
        return reply

    def get_result(
        self,
        id: JobId,
        wait: Annotated[float, Field(ge=0, le=30, description="Seconds to wait for the end.")] = 0,
        after: Position = 0,
    ) -> Reply:
        """A job's state, with its result as Python text if it succeeded, or its error if it failed.

        A long result comes in pages.
        """
        handle = self._runtime.get(self._jobs.complete(id))
        with contextlib.suppress(WaitTimeout):
            handle.wait(wait)
        job = handle.info()
        reply: Reply = brief({"id": job.id, "state": job.state, "progress": job.progress})
        if job.error:
            reply["error"] = clip(str(job.error), LONG)
        if job.state is State.SUCCEEDED:
            try:
                text = self._jobs.preview(job.id, _LONGEST_RESULT + 1)[1] or "None"
            except UnsupportedCapability:
                text = repr(handle.result(0))
            whole, end = redact(text[:_LONGEST_RESULT]), after + PAGE
            reply |= {"result": whole[after:end], "next": end if end < len(whole) else None}
            if len(text) > _LONGEST_RESULT:
                reply["note"] = f"Only the first {_LONGEST_RESULT} characters can be read here."
        return reply

    def explain_job(self, id: JobId) -> Reply:
        """Say why a job is not running, or how it ended, and what would move it on."""
        id = self._jobs.complete(id)
        return {"id": id, "explanation": clip(self._jobs.explain(id), LONG)}

    def get_group(self, name: str) -> Reply:
        """Count the jobs of a workflow or group by state. list_jobs(group=id) lists them.

        `name` is a group's name or id, or a workflow's name for its latest run.
        """
        id, counts = self._runtime.activity.counts(name)
        finished = all(state.finished for state in counts)
        return {"id": id, "finished": finished, "states": brief(dict(counts))}

    def list_failures(
        self,
        queue: str | None = None,
        task: str | None = None,
        backend: str | None = None,
        limit: PageSize = 20,
        after: Position = 0,
    ) -> Reply:
        """Group the failed jobs by task and type of error, commonest first."""
        failures = self._jobs.failures(queue=queue, task=task, backend=backend)
        return page("failures", failures, after, limit)

    def list_workers(
        self, backend: str | None = None, limit: PageSize = 20, after: Position = 0
    ) -> Reply:
        """List the workers, the queues that each serves and the jobs that it is running."""
        return page("workers", self._runtime.workers.list(backend), after, limit, _worker)

    def list_schedules(self, limit: PageSize = 20, after: Position = 0) -> Reply:
        """List the schedules, with their rules, their next runs and whether they are paused."""
        schedules = self._runtime.schedules.list()
        return page("schedules", schedules, after, limit, lambda each: each.as_dict())


def _summary(job: Job) -> dict[str, Any]:
    fields = {name: getattr(job, name) for name in _SUMMARY}
    return fields | {"attempt_count": len(job.attempts), "error": job.error and str(job.error)}


def _worker(worker: WorkerInfo) -> dict[str, Any]:
    return msgspec.structs.asdict(worker) | {
        "queues": worker.queues or "all",
        "running": worker.running[:_RUNNING_SHOWN],
        "running_count": len(worker.running),
    }
