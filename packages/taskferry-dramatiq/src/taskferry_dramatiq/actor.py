"""The one actor through which Dramatiq's worker runs every Taskferry job."""

import math
import threading
from collections.abc import Iterable
from typing import Any

import dramatiq
from dramatiq.common import current_millis
from dramatiq.middleware import MiddlewareError, Retries
from taskferry import ConfigError, Dispatcher, FunctionRegistry, Runtime, State, TaskferryError
from taskferry.model.errors import suggestion
from taskferry.model.policy import DEFAULT_RETRIES, attempts_for

from taskferry_dramatiq.address import ACTOR_NAME, Address
from taskferry_dramatiq.brokers import broker_from_url
from taskferry_dramatiq.brokers.consumer import DUE

_POLICY_OPTIONS = {"min_backoff", "max_backoff", "retry_when", "throws"}
# Dramatiq interrupts a thread only if the user asks for it on this actor.
_UNINTERRUPTED = {"time_limit": math.inf, "notify_shutdown": False}

_current = threading.local()


def build_dispatch_actor(
    *,
    registry: FunctionRegistry | None = None,
    runtime: Runtime | str | None = None,
    backend: str | None = None,
    broker: dramatiq.Broker | str | None = None,
    queues: Iterable[str] | str | None = None,
    max_retries: int = DEFAULT_RETRIES,
    actor_name: str = ACTOR_NAME,
    queue_name: str | None = None,
    priority: int = 0,
    **options: Any,
) -> "DispatchActor":
    """Declare the actor that runs Taskferry jobs, on `broker` or else Dramatiq's global one.

    `registry` says what may run. `runtime`, or its import path, supplies a registry along with
    keys, middleware and a store; `backend` picks among its Dramatiq backends. With `queues`, each
    is a queue on the broker and no other name is accepted. Otherwise all jobs ride `queue_name`.
    Jobs that set no `max_attempts` run `max_retries` + 1 times. The rest are Dramatiq's own actor
    options, such as `time_limit`.
    """
    if isinstance(broker, str):
        broker = broker_from_url(broker)
    # get_broker() would make up one on localhost.
    broker = broker or dramatiq.broker.global_broker
    if not isinstance(broker, dramatiq.Broker):
        raise ConfigError("There is no broker. Call dramatiq.set_broker() first, or pass broker=.")
    dispatcher = Dispatcher(
        "dramatiq",
        registry=registry,
        runtime=runtime,
        backend=backend,
        default_attempts=attempts_for(max_retries),
    )
    address = Address(broker, actor_name, queue_name, queues)
    return DispatchActor(dispatcher, address, priority, options)


class _GaveUp(dramatiq.Retry):
    """Ends in the dead letters. For any other exception Dramatiq would log the job's arguments."""


def _is_retry(retries: int, error: BaseException) -> bool:
    return type(error) is dramatiq.Retry


class DispatchActor(dramatiq.Actor[[str], None]):
    """What `build_dispatch_actor` returns. Send to it through a runtime."""

    def __init__(
        self, dispatcher: Dispatcher, address: Address, priority: int, options: dict[str, Any]
    ) -> None:
        broker = address.transport.broker
        _check(broker, address.actor_name, options)
        self.dispatcher = dispatcher
        self.address = address
        self.grace: float | None = None
        self._interrupts = [name for name in _UNINTERRUPTED if options.get(name)]
        address.transport.harden()
        super().__init__(
            self.__call__,
            broker=broker,
            actor_name=address.actor_name,
            queue_name=address.queues[0],
            priority=priority,
            options={
                **_UNINTERRUPTED,
                **{name: value for name, value in options.items() if value is not None},
                "retry_when": _is_retry,
            },
        )
        for queue in address.queues:
            broker.declare_queue(queue)
        if not any(isinstance(each, _Lifecycle) for each in broker.middleware):
            broker.add_middleware(_Lifecycle())

    def __call__(self, body: str) -> None:
        message = _current.message
        options = message.options
        if DUE in options and options[DUE] > current_millis():
            self.broker.enqueue(message, delay=self._next_hop(options[DUE]))
            return
        transport, forgotten = self.address.transport, False

        def forget() -> bool:
            nonlocal forgotten
            forgotten = transport.forget(message)
            return forgotten

        verdict = self.dispatcher.dispatch(body, options.get("retries", 0) + 1, forget=forget)
        if verdict.state is State.SCHEDULED:
            options[DUE] = current_millis() + math.ceil(verdict.retry_in * 1000)
            raise dramatiq.Retry(str(verdict.failure), self._next_hop(options[DUE]))
        if verdict.failure is not None:
            if forgotten:
                letter = message.queue_name, message.encode()
                transport.persist("A dead letter", lambda: transport.entomb(*letter))
            raise _GaveUp(str(verdict.failure))

    def _next_hop(self, due: int) -> int:
        """A backoff longer than the broker can safely hold is waited out in several delays."""
        return min(max(due - current_millis(), 1), self.address.transport.max_delay_ms)

    def start(self, consumed: set[str] | None) -> None:
        """Prepare for a worker that consumes these of the broker's queues, or all."""
        if self._interrupts and self.dispatcher.setup.store:
            raise ConfigError(
                f"With a store one message runs many jobs, so {self._interrupts[0]} would "
                "interrupt the wrong one. Remove it from the dispatch actor."
            )
        served = [queue for queue in self.address.queues if not consumed or queue in consumed]
        self.dispatcher.start(None if served and self.address.shared else served, self.grace)


def _check(broker: dramatiq.Broker, actor_name: str, options: dict[str, Any]) -> None:
    if not any(isinstance(each, Retries) for each in broker.middleware):
        raise ConfigError(
            "Without Dramatiq's Retries middleware the broker would drop failed jobs. Add it."
        )
    if actor_name in broker.actors:
        raise ConfigError(
            f"The broker already has an actor named {actor_name!r}. Pass another actor_name=."
        )
    for name in options:
        if name in _POLICY_OPTIONS:
            raise ConfigError(f"Each job has its own retry policy. Replace {name}= with retry=.")
        if name not in broker.actor_options:
            known = {*broker.actor_options, "queues", "registry", "runtime"} - _POLICY_OPTIONS
            raise ConfigError(f"A dispatch actor has no option {name!r}. {suggestion(name, known)}")


class _Lifecycle(dramatiq.Middleware):
    """Starts and stops a broker's dispatch actors with its worker, and shows them the message."""

    def before_worker_boot(self, broker: dramatiq.Broker, worker: dramatiq.Worker) -> None:
        try:
            _check_consumed(broker, worker.consumer_whitelist)
            for actor in _dispatch_actors(broker):
                actor.start(worker.consumer_whitelist)
        except TaskferryError as error:
            # Dramatiq would log any other error and go on, to fail every job it received.
            raise MiddlewareError(str(error)) from error

    def before_process_message(
        self, broker: dramatiq.Broker, message: dramatiq.MessageProxy
    ) -> None:
        _current.message = message

    def before_worker_shutdown(self, broker: dramatiq.Broker, worker: dramatiq.Worker) -> None:
        for actor in _dispatch_actors(broker):
            actor.dispatcher.wind_down()

    def after_worker_shutdown(self, broker: dramatiq.Broker, worker: dramatiq.Worker) -> None:
        for actor in _dispatch_actors(broker):
            actor.dispatcher.stop()


def _dispatch_actors(broker: dramatiq.Broker) -> list[DispatchActor]:
    return [actor for actor in broker.actors.values() if isinstance(actor, DispatchActor)]


def _check_consumed(broker: dramatiq.Broker, consumed: set[str] | None) -> None:
    declared = broker.get_declared_queues()
    if consumed and consumed.isdisjoint(declared):
        raise ConfigError(
            f"This worker would receive nothing: it is limited to {', '.join(sorted(consumed))}, "
            f"and the broker has only {', '.join(sorted(declared))}. To make those real queues, "
            "list them in build_dispatch_actor(queues=...)."
        )
