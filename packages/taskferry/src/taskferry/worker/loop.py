"""The event loop on which a process runs all its `async def` jobs."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from taskferry.run.context import RunningJob, running


class _Helpers(ThreadPoolExecutor):
    """Remembers which job each `asyncio.to_thread` call is for, since none can be cancelled."""

    def __init__(self) -> None:
        super().__init__(thread_name_prefix="taskferry-to-thread")
        self.calls: dict[Future[Any], RunningJob | None] = {}

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = super().submit(fn, *args, **kwargs)
        self.calls[future] = running.get()
        future.add_done_callback(self.calls.pop)
        return future


class JobLoop:
    """A loop on a thread of its own, so that what jobs bind to it stays usable between them."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._helpers = _Helpers()
        self.loop.set_default_executor(self._helpers)
        self._closing = False
        threading.Thread(target=self._run, name="taskferry-loop", daemon=True).start()

    def _run(self) -> None:
        while not self._closing:
            # A stray callback that stops the loop or calls sys.exit must not end other jobs.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()
        self.loop.close()

    def run(self, call: Coroutine[Any, Any, Any]) -> None:
        """Wait for a coroutine from another thread, and raise whatever it raises."""

        async def caught() -> BaseException | None:
            try:
                await call
            except BaseException as error:
                return error
            return None

        future = asyncio.run_coroutine_threadsafe(caught(), self.loop)
        try:
            # In steps, so that an engine's time limit can interrupt this thread.
            while not wait([future], 0.5).done:
                pass
        finally:
            future.cancel()
        if (error := future.result()) is not None:
            raise error

    def calls_of(self, job: RunningJob) -> list[Future[Any]]:
        """The calls that the job still has going on other threads."""
        return [call for call, owner in list(self._helpers.calls.items()) if owner is job]

    def close(self) -> None:
        def stop() -> None:
            self._closing = True
            self.loop.stop()

        self.loop.call_soon_threadsafe(stop)
