"""Telling an engine that a store has work."""

import os
from collections.abc import Collection

from taskferry.backend import Backend, Parcel
from taskferry.model.errors import InvalidOption, TaskferryError
from taskferry.store import tickets
from taskferry.store.store import Store
from taskferry.wire.envelope import wrap_ticket


def send_tickets(
    store: Store, engine: Backend, served: Collection[str] | None, idle: Collection[str] = ()
) -> None:
    """Top up the engine's tickets for the queues that have jobs ready."""
    lacking = [
        queue for queue in store.read(tickets.shortfall, served, idle) if _carries(engine, queue)
    ]
    if not lacking:
        return
    errors = []
    for queue, numbers in store.write(tickets.issue, lacking, idle).items():
        ids = [os.urandom(16).hex() for _ in numbers]
        bodies = [wrap_ticket(store.identity, queue, number) for number in numbers]
        try:
            engine.send(Parcel(ids, bodies, "ticket", queue))
        except TaskferryError as error:
            store.write(tickets.redeem, queue, numbers[-1])
            errors.append(error)
    if errors:
        raise errors[0]


def _carries(engine: Backend, queue: str) -> bool:
    """A store may also hold queues that are meant for other workers."""
    try:
        engine.check_queue(queue)
    except InvalidOption:
        return False
    return True
