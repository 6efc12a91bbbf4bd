"""The `dramatiq` factory."""

import math
from collections.abc import Iterable
from functools import cached_property

import dramatiq
from taskferry import ConfigError, Dispatcher, InvalidOption, Runtime
from taskferry.backend import Backend, Launch, Parcel
from taskferry.model.names import import_object
from taskferry.model.policy import DEFAULT_RETRIES, attempts_for

from taskferry_dramatiq.actor import DispatchActor
from taskferry_dramatiq.address import ACTOR_NAME, Address
from taskferry_dramatiq.brokers import broker_from_url


class DramatiqBackend(Backend):
    """Sends to a dispatch `actor`, or its import path, which is followed on first use.

    Given a `broker` URL instead, it builds the actor itself when its worker is launched. Then
    `queues`, `queue_name` and `max_retries` mean what they do to `build_dispatch_actor`.
    """

    def __init__(
        self,
        actor: DispatchActor | str | None = None,
        broker: str | None = None,
        queues: Iterable[str] | str | None = None,
        queue_name: str | None = None,
        max_retries: int | None = None,
    ) -> None:
        if (actor is None) == (broker is None):
            raise ConfigError(
                "A dramatiq backend needs exactly one of 'actor' (such as "
                '"myapp.worker:taskferry_execute") and \'broker\' (such as "redis://localhost").'
            )
        self._given = actor
        self._attempts = attempts_for(DEFAULT_RETRIES if max_retries is None else max_retries)
        if broker is not None:
            self.address = Address(broker_from_url(broker), ACTOR_NAME, queue_name, queues)
        elif (queues, queue_name, max_retries) != (None, None, None):
            raise ConfigError(
                "With 'actor', give queues, queue_name and max_retries to build_dispatch_actor()."
            )

    @cached_property
    def _actor(self) -> DispatchActor:
        actor = import_object(self._given)
        if not isinstance(actor, DispatchActor):
            raise ConfigError(
                f"The 'actor' of a dramatiq backend must come from build_dispatch_actor(), "
                f"and this {type(actor).__name__} does not."
            )
        return actor

    @cached_property
    def address(self) -> Address:
        return self._actor.address

    def send(self, parcel: Parcel) -> None:
        address = self.address
        queue, actor = address.carrier(parcel.queue), address.actor_name
        messages: list[dramatiq.Message[None]] = [
            dramatiq.Message(queue, actor, (body,), {}, {}, id)
            for id, body in zip(parcel.ids, parcel.bodies, strict=True)
        ]
        address.transport.send(messages, math.ceil(parcel.delay * 1000))

    def check_queue(self, queue: str) -> None:
        self.address.carrier(queue)

    def dispatcher(self) -> Dispatcher | None:
        return None if self._given is None else self._actor.dispatcher

    def launch(self, request: Launch) -> int:
        from taskferry_dramatiq.launch import run_worker

        address = self.address
        for queue in request.queues or ():
            if address.carrier(queue) != queue:
                raise InvalidOption(
                    f"A worker cannot serve {queue!r} alone, since all jobs share one Dramatiq "
                    "queue. List each in the `queues` of the backend or its dispatch actor."
                )
        return request.supervise(run_worker)

    def worker_actor(self, runtime: Runtime, name: str) -> DispatchActor:
        """The actor for a launched worker, where this is the backend `name` of `runtime`."""
        if self._given is not None:
            return self._actor
        dispatcher = Dispatcher(
            "dramatiq", runtime=runtime, backend=name, default_attempts=self._attempts
        )
        return DispatchActor(dispatcher, self.address, 0, {})

    def close(self) -> None:
        if "address" in vars(self):
            self.address.transport.close()
