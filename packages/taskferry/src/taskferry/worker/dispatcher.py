"""The seam through which an engine's own worker runs Taskferry jobs."""

import logging
import os
import threading
from collections.abc import Callable, Coroutine, Iterable
from contextvars import copy_context
from functools import cached_property, partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any, Protocol

from msgspec.structs import replace

from taskferry.backend import Backend
from taskferry.model.capability import Capability
from taskferry.model.errors import BackendError, ConfigError
from taskferry.model.failure import Failure
from taskferry.model.names import import_object
from taskferry.model.policy import DEFAULT_ATTEMPTS
from taskferry.model.state import State
from taskferry.run.context import Site
from taskferry.run.registry import FunctionRegistry
from taskferry.run.runner import Runner, complete_policy
from taskferry.store.store import Store
from taskferry.wire.envelope import Ticket, unwrap
from taskferry.wire.sealer import Sealer
from taskferry.worker.delivery import Delivery, Verdict, message_body
from taskferry.worker.setup import Settings, Setup

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from taskferry.worker.lodger import Lodger
    from taskferry.worker.loop import JobLoop

__all__ = ["Dispatcher", "Verdict"]

log = logging.getLogger("taskferry.worker")

Call = Coroutine[Any, Any, Any]


class Host(Protocol):
    """A runtime, as a dispatcher needs it."""

    def engine_setup(self, engine: str, backend: str | None) -> Setup: ...


class _ForeignTicket(Exception):
    """The ticket is for a store that this worker does not use."""


class Dispatcher:
    """Runs the bodies that a `Backend` sent. An adapter makes one for its dispatch actor.

    `runtime`, or its import path, supplies the registry, keys, middleware and store of its backend
    whose factory is `engine`; `backend` picks among several. `registry` alone is enough without
    those. `default_attempts` applies to jobs whose submit and task set none.
    """

    def __init__(
        self,
        engine: str,
        *,
        registry: FunctionRegistry | None = None,
        runtime: Host | str | None = None,
        backend: str | None = None,
        default_attempts: int = DEFAULT_ATTEMPTS,
    ) -> None:
        if type(default_attempts) is not int or default_attempts < 1:
            raise ConfigError(f"A job needs at least one attempt, not {default_attempts!r}.")
        if not isinstance(registry, FunctionRegistry | None):
            raise ConfigError("registry= takes a FunctionRegistry(allowed_modules=[...]).")
        if not (isinstance(runtime, str | None) or hasattr(runtime, "engine_setup")):
            raise ConfigError("runtime= takes a Runtime, or its path as 'module:name'.")
        self.default_attempts = default_attempts
        self._engine = engine
        self._registry = registry
        self._runtime = runtime
        self._backend = backend
        self._lock = threading.RLock()
        self._started_in = 0
        self._settings = Settings(default_attempts=default_attempts)
        self._lodger: Lodger | None = None
        self._loop: JobLoop | None = None
        self._stopping = False
        self._warned = False

    @cached_property
    def setup(self) -> Setup:
        """Resolved on first use, so that a runtime and its worker module may name each other."""
        if self._runtime is None:
            registry = self._registry or FunctionRegistry()
            runner = Runner(registry, Sealer(allows=registry.allows))
            return Setup(name=self._engine, capabilities=Backend.capabilities, runner=runner)
        host = import_object(self._runtime)
        setup: Setup = host.engine_setup(self._engine, self._backend)
        if self._registry is None:
            return setup
        return replace(
            setup, runner=Runner(self._registry, setup.runner.sealer, setup.runner.middleware)
        )

    @cached_property
    def _site(self) -> Site:
        # A whole job in a message has no row in any store, whatever this worker has.
        stored = {Capability.PROGRESS, Capability.LIMIT, Capability.WORKFLOW}
        return Site(self.setup.name, self.setup.capabilities - stored)

    def check_store(self, store: Store | None) -> None:
        """Raise unless a producer with this store and this dispatcher agree."""
        own = self.setup.store
        if own is store or (own and store and own.dialect.location == store.dialect.location):
            return
        if not (own and store and own.identity == store.identity):
            raise self._disagreement(store.dialect.location if store else "no store")

    def _disagreement(self, theirs: str) -> ConfigError:
        store = self.setup.store
        return ConfigError(
            f"The producer uses {theirs}, but the {self._engine} worker uses "
            f"{store.dialect.location if store else 'no store'}. Give both the same 'store', and "
            "build the worker's dispatch actor with runtime=."
        )

    def start(
        self,
        queues: Iterable[str] | None = None,
        grace: float | None = None,
        lease: float | None = None,
    ) -> None:
        """Call when a worker process starts. With a store, its housekeeper begins.

        `queues` only describes the worker to operators. `grace` and `lease` apply to stored jobs.
        """
        with self._lock:
            if self._started_in != os.getpid() or self._stopping:
                served = None if queues is None else tuple(queues)
                self._settings = replace(self._settings, queues=served)
                if grace is not None:
                    self._settings = replace(self._settings, grace=grace)
                if lease is not None:
                    self._settings = replace(self._settings, lease=lease)
                self._lodger, self._loop, self._stopping = None, None, False
                if self._lodge() is None:
                    self.setup.runner.start()
                self._started_in = os.getpid()

    def _lodge(self) -> "Lodger | None":
        setup = self.setup
        with self._lock:
            gone = self._lodger is None or self._lodger.stopped
            if setup.store and setup.engine and gone and not self._stopping:
                from taskferry.worker.lodger import Lodger

                self._lodger = Lodger(setup, setup.store, setup.engine, self._settings)
            return self._lodger

    def wind_down(self) -> None:
        """Call when the worker begins to stop, so that tickets start no further jobs."""
        self._stopping = True
        if self._lodger and self._started_in == os.getpid():
            self._lodger.wind_down()

    def stop(self) -> None:
        """Call before the worker process exits. It waits for jobs and reports them."""
        self.wind_down()
        if self._started_in == os.getpid():
            (self._lodger or self.setup.runner).stop()

    def dispatch(
        self,
        body: str,
        attempt: int = 1,
        *,
        id: str | None = None,
        cancelled: Callable[[], bool] | None = None,
        losses: int = 0,
        forget: Callable[[], bool] | None = None,
    ) -> Verdict:
        """Run one message on this thread. Whatever its job does, this only returns.

        `id` is the one that `Backend.send` returned, if it made its own. `cancelled` answers
        `current_job().cancelled`. `attempt` counts from 1 and past failures; `losses` counts the
        starts that a dead worker cut short, if the engine knows. If it does not, `forget` is called
        before a job that must never start twice: it acknowledges the message, or returns False.
        """
        delivery = Delivery(attempt, losses, self.default_attempts, id, cancelled, forget)
        try:
            call = copy_context().run(self._begin, body, delivery)
            if call is not None:
                self._run_on_loop(call)
        except BaseException as error:
            return self._judge(delivery, error)
        return self._judge(delivery, None)

    async def adispatch(
        self,
        body: str,
        attempt: int = 1,
        *,
        id: str | None = None,
        cancelled: Callable[[], bool] | None = None,
        losses: int = 0,
        executor: "Executor | None" = None,
    ) -> Verdict:
        """`dispatch` for an engine that runs on an event loop, which this never blocks."""
        import asyncio

        delivery = Delivery(attempt, losses, self.default_attempts, id, cancelled)
        try:
            call = await _on_thread(executor, partial(self._begin, body, delivery))
            if call is not None:
                await call
        except BaseException as error:
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                raise
            return self._judge(delivery, error)
        return self._judge(delivery, None)

    def runs_once(self, body: str) -> bool:
        """Whether the body is a job that must never start twice. It never raises."""
        try:
            message = unwrap(body)
            if isinstance(message, Ticket):
                return False
            runner = self.setup.runner
            message_body(runner.sealer, message)
            target = runner.registry.resolve(message.task)
            policy = complete_policy(message.policy, target, self._site)
        except Exception:
            return False  # Dispatching it will report why.
        return policy.runs_once(self.default_attempts)

    def _begin(self, body: str, delivery: Delivery) -> Call | None:
        """Run all that is synchronous, and return the coroutine that remains, if any."""
        if self._started_in != os.getpid():
            self.start()
        message = unwrap(body)
        if isinstance(message, Ticket):
            self._redeem(message)
            return None
        setup = self.setup
        job = delivery.open(message, setup.runner, self._site)
        if setup.store and not self._warned:
            # Messages from before the store was added must still run.
            self._warned = True
            log.error("Jobs such as %s run unrecorded. %s", job.id, self._disagreement("no store"))
        value = setup.runner.call(job)
        return value if type(value) is CoroutineType else None

    def _redeem(self, ticket: Ticket) -> None:
        store = self.setup.store
        try:
            if store is None or store.identity != ticket.store:
                raise _ForeignTicket(self._disagreement("another store" if store else "a store"))
        except BackendError:
            # The housekeeper reports the outage, and sends new tickets once it is over.
            return
        if lodger := self._lodge():
            lodger.redeem(ticket)

    def _run_on_loop(self, call: Call) -> None:
        from taskferry.worker.loop import JobLoop

        with self._lock:
            self._loop = self._loop or JobLoop()
        self._loop.run(call)

    def _judge(self, delivery: Delivery, error: BaseException | None) -> Verdict:
        if isinstance(error, _ForeignTicket):
            log.error("Refused a ticket, whose jobs stay in their store. %s", error)
            return Verdict(State.FAILED, 0.0, Failure("ConfigError", str(error), permanent=True))
        return delivery.judge(error, self.setup.runner.middleware if self._started_in else ())


async def _on_thread(executor: "Executor | None", begin: Callable[[], Call | None]) -> Call | None:
    """Wait for the thread even if cancelled, or the engine would requeue a job that still runs."""
    import asyncio

    def caught() -> Call | BaseException | None:
        try:
            return begin()
        except BaseException as error:
            return error  # A future refuses to carry StopIteration.

    future = asyncio.get_running_loop().run_in_executor(executor, copy_context().run, caught)
    interrupted = False
    while not future.done():
        try:
            await asyncio.shield(future)
        except asyncio.CancelledError:
            interrupted = True
    outcome = future.result()
    if isinstance(outcome, BaseException):
        raise outcome
    if outcome and interrupted:
        outcome.close()
        raise asyncio.CancelledError
    return outcome
