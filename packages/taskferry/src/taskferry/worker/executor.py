"""Running batches of claimed jobs, the same way in a child process and in threads."""

import threading
from collections.abc import Callable, Coroutine, Generator, Sequence
from contextvars import copy_context
from queue import SimpleQueue
from time import monotonic
from types import CoroutineType, coroutine
from typing import TYPE_CHECKING, Any

import msgspec

from taskferry import system
from taskferry.model.claim import Amendment, Claim
from taskferry.model.job import Progress
from taskferry.model.policy import parse_policy
from taskferry.run.context import RunningJob, Site
from taskferry.run.runner import failure_of
from taskferry.worker import journal
from taskferry.worker.journal import NO_LANE
from taskferry.worker.setup import Setup

if TYPE_CHECKING:
    import asyncio

    from taskferry.worker.loop import JobLoop

Write = Callable[[int, int, int, float, float, bytes], None]
# A batch and its deadline, or None to end the lane.
Inbox = SimpleQueue[tuple[Sequence[Claim], float] | None]

_encode = msgspec.msgpack.encode


@coroutine
def _pause() -> Generator[None, None, None]:
    yield


class Executor:
    """`write` adds a record to the journal, and `ring` asks the supervisor to read it."""

    def __init__(
        self, setup: Setup, write: Write, ring: Callable[[], None], *, killable: bool
    ) -> None:
        self._runner = setup.runner
        self._site = Site(setup.name, setup.capabilities, self._progress)
        self._write = write
        self._ring = ring
        self._killable = killable
        self._stop_asked = False
        self._on_lanes: dict[int, RunningJob] = {}
        self._on_loop: dict[int, tuple[RunningJob, asyncio.Task[None]]] = {}
        self._loop: JobLoop | None = None
        self._loop_lock = threading.Lock()
        # Each job starts from a copy, so that none sees another's context variables.
        self._context = copy_context()

    def serve(self, lane: int, inbox: Inbox) -> None:
        """Run one lane on this thread."""
        write, fresh = self._write, self._context.copy
        while work := inbox.get():
            batch, deadline = work
            write(journal.BEGUN, lane, 0, 0.0, 0.0, b"")
            now = monotonic()
            for claim in batch:
                fresh().run(self._run, lane, claim, now)
                # Read after the record is written. So once the deadline is past, the supervisor
                # knows that no job will start after the first one it has no record of.
                if (now := monotonic()) > deadline:
                    break
            self._on_lanes.pop(lane, None)
            del work, batch, claim
            write(journal.ENDED, lane, system.own_memory() or 0, 0.0, 0.0, b"")
            self._ring()

    def _run(self, lane: int, claim: Claim, started: float) -> None:
        runner, called = self._runner, None
        try:
            job = runner.open_claim(claim, self._site)
            if isinstance(job, Amendment):
                self._write(journal.AMENDED, lane, claim.id, started, started, _encode(job))
                return
            self._on_lanes[lane] = job
            if claim.policy and parse_policy(claim.policy).timeout:
                # Only now, so that a slow first import does not count against the job.
                self._write(journal.TIMED, lane, claim.id, monotonic(), 0.0, b"")
            called = job
            value = runner.call(job)
            called = None
            if type(value) is CoroutineType:
                self._detach(lane, claim.id, job, value, started)
                return
            kind, data = journal.SUCCEEDED, runner.pack(job, value)
        except BaseException as error:
            kind, data = journal.FAILED, _encode(failure_of(error, called))
        if self._stop_asked and self._noticed_stop(lane):
            kind, data = journal.STOPPED, b"!"
        self._write(kind, lane, claim.id, started, monotonic(), data)

    def _noticed_stop(self, lane: int) -> bool:
        job = self._on_lanes.pop(lane, None)
        return job is not None and job.stop_noticed

    def _detach(
        self, lane: int, id: int, job: RunningJob, call: Coroutine[Any, Any, Any], started: float
    ) -> None:
        from taskferry.worker.loop import JobLoop

        with self._loop_lock:
            self._loop = self._loop or JobLoop()
        loop = self._loop.loop

        def start() -> None:
            finish = self._finish(id, job, call, started)
            # Into its `try`, or a task cancelled before its first step would leave no record.
            finish.send(None)
            self._on_loop[id] = job, loop.create_task(finish)
            # A request that came while it was still on its lane found nothing to cancel.
            if job.stop_requested:
                self._cancel(id)

        self._write(journal.DETACHED, lane, id, started, monotonic(), b"")
        loop.call_soon_threadsafe(start)

    async def _finish(
        self, id: int, job: RunningJob, call: Coroutine[Any, Any, Any], started: float
    ) -> None:
        called: RunningJob | None = job
        try:
            await _pause()
            value = await call
            called = None
            kind, data = journal.SUCCEEDED, self._runner.pack(job, value)
        except BaseException as error:
            call.close()  # It may not have begun.
            kind, data = journal.FAILED, _encode(failure_of(error, called))
        self._on_loop.pop(id, None)
        if job.stop_noticed:
            kind, data = journal.STOPPED, await self._leftovers(job)
        self._write(kind, NO_LANE, id, started, monotonic(), data)
        self._ring()

    async def _leftovers(self, job: RunningJob) -> bytes:
        import asyncio

        assert self._loop is not None
        calls = self._loop.calls_of(job)
        if self._killable:
            return b"!" if calls or system.has_subprocesses() else b""
        # Nothing can end those threads, so the attempt lasts as long as they do.
        await asyncio.gather(*map(asyncio.wrap_future, calls), return_exceptions=True)
        return b""

    def ask_to_stop(self, id: int) -> None:
        """Set the job's `cancelled`, and cancel it if it is a coroutine."""
        self._stop_asked = True
        for job in list(self._on_lanes.values()):
            if job.key == id:
                job.stop_requested = True
        if self._loop:
            self._loop.loop.call_soon_threadsafe(self._cancel, id)

    def _cancel(self, id: int) -> None:
        if id in self._on_loop:
            job, task = self._on_loop[id]
            if not job.stop_noticed:
                job.stop_requested = job.stop_noticed = True
                task.cancel()

    def _progress(self, id: int, progress: Progress) -> None:
        self._write(journal.PROGRESS, NO_LANE, id, 0.0, 0.0, msgspec.json.encode(progress))

    def close(self) -> None:
        if self._loop:
            self._loop.close()
