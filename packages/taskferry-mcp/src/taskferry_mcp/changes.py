"""The tools that alter existing jobs."""

from collections.abc import Callable
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field
from taskferry import InvalidOption, Runtime, State

from taskferry_mcp.replies import Reply
from taskferry_mcp.views import ErrorType, JobId, StateName

Ids = Annotated[list[JobId] | None, Field(max_length=1000)]
Confirm = Annotated[bool, Field(description="Go ahead with `where`, having seen the count.")]


class Where(BaseModel):
    """The jobs that match all of these."""

    model_config = ConfigDict(extra="forbid")

    state: StateName = None
    queue: str | None = None
    task: str | None = None
    group: str | None = None
    error: ErrorType = None
    backend: str | None = None


class Changes:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def cancel_jobs(
        self, ids: Ids = None, where: Where | None = None, confirm: Confirm = False
    ) -> Reply:
        """Cancel unfinished jobs, given by `ids` or by `where`. Running ones are told to stop.

        With `where`, it only counts the jobs until you add `confirm`.
        """
        if found := self._ids(ids, where):
            # Through handles, which also work on an engine that can cancel but has no store.
            handles = [self._runtime.get(id) for id in found]
            live = [handle for handle in handles if not handle.status().finished]
            stopped = (State.CANCELLED, State.RUNNING)
            return {"cancelled": sum(handle.cancel() in stopped for handle in live)}
        return _matching("cancelled", self._runtime.jobs.cancel, where, confirm)

    def requeue_jobs(
        self, ids: Ids = None, where: Where | None = None, confirm: Confirm = False
    ) -> Reply:
        """Give failed, cancelled or expired jobs a fresh set of attempts, by `ids` or by `where`.

        Without a state, `where` means failed jobs. It only counts them until you add `confirm`.
        """
        requeue = self._runtime.jobs.requeue
        if found := self._ids(ids, where):
            return {"requeued": requeue(found)}
        return _matching("requeued", requeue, where, confirm)

    def _ids(self, ids: list[str] | None, where: Where | None) -> list[str]:
        if bool(ids) == bool(where and where.model_dump(exclude_none=True)):
            raise InvalidOption("Say which jobs: give `ids`, or `where` with a filter, not both.")
        return list(dict.fromkeys(map(self._runtime.jobs.complete, ids or ())))


def _matching(done: str, change: Callable[..., int], where: Where | None, confirm: bool) -> Reply:
    assert where is not None
    count = change(dry_run=not confirm, **where.model_dump())
    if confirm:
        return {done: count}
    note = "Nothing has changed. To go ahead, call again with confirm=true."
    return {done: 0, "matching": count, "note": note}
