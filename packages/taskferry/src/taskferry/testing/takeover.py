"""Putting stores that a test controls behind an application's own runtime."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from typing import Any

from msgspec.structs import replace

from taskferry.client.backends import Backends
from taskferry.client.destination import Destination
from taskferry.client.orders import Desk
from taskferry.client.runtime import Runtime
from taskferry.client.stored import StoreDestination
from taskferry.model.policy import DEFAULT_ATTEMPTS
from taskferry.store.store import Store
from taskferry.testing.bench import Bench
from taskferry.testing.memory import Memory
from taskferry.worker.dispatcher import Dispatcher

# Finishes these jobs of a destination, or raises.
Await = Callable[[Destination, Sequence[str]], None]


class StandIn(StoreDestination):
    """Has the name, capabilities and queues of the real backend, and never reaches its engine."""

    def __init__(self, real: Destination, store: Store, await_jobs: Await) -> None:
        super().__init__(replace(real.setup, store=store, engine=None))
        self._engine = real.setup.engine
        self._await_jobs = await_jobs

    def check_queue(self, queue: str) -> None:
        if self._engine:
            self._engine.check_queue(queue)

    def expect(self, ids: Sequence[str]) -> None:
        self._await_jobs(self, ids)

    def results(self, ids: Sequence[str]) -> list[Any]:
        found = super().results(ids)
        if len(found) < len(ids):
            self.expect([ids[len(found)]])
        return found


def bench_for(real: Destination, store: Store) -> Bench:
    """A bench that allows and retries what the backend's own worker would."""
    setup, attempts = replace(real.setup, store=store), DEFAULT_ATTEMPTS
    if setup.engine and isinstance(dispatcher := setup.engine.dispatcher(), Dispatcher):
        setup = replace(setup, runner=dispatcher.setup.runner)
        attempts = dispatcher.default_attempts
    return Bench(setup, attempts)


@contextmanager
def taken_over(
    runtime: Runtime, clock: Callable[[], float], in_memory: bool, await_jobs: Await
) -> Iterator[list[tuple[StandIn, Bench]]]:
    """Yield each store's first stand-in, and its bench. An `inline` backend stays as it is."""
    backends = runtime.backends
    original = copy(backends)
    destinations = dict(original.all)
    stores: dict[str, tuple[StandIn, Bench]] = {}
    with ExitStack() as undo:
        for name, real in original.all.items():
            own = real.setup.store
            if not (own or real.setup.engine):
                continue
            place = own.dialect.location if own else name
            if place in stores:
                destinations[name] = StandIn(real, stores[place][0].store, await_jobs)
                continue
            if own and (not in_memory or own.dialect.is_test_database()):
                store = own
            else:
                store = Store(Memory())
            undo.enter_context(_patched(store.dialect, clock=clock))
            destinations[name] = stand_in = StandIn(real, store, await_jobs)
            stores[place] = stand_in, bench_for(real, store)
            undo.callback(stores[place][1].close)
        # In place, since the application may hold on to any part of its runtime.
        new = _StandIns(destinations, runtime.config.default, original)
        undo.enter_context(_patched(backends, **vars(new), stores=new.stores, locate=new.locate))
        desk = Desk(runtime.config, backends, runtime.registry)
        undo.enter_context(_patched(runtime.tasks, desk=desk))
        yield list(stores.values())


class _StandIns(Backends):
    """Every stand-in has a store, but only real stores may show through the runtime."""

    def __init__(self, all: dict[str, Destination], default: str | None, real: Backends) -> None:
        super().__init__(all, default)
        self._real = real
        self._every_store = self.stored
        self.stored = [each for each in self.stored if real.all[each.name].setup.store]

    def stores(self, feature: str, backend: str | None = None) -> list[StoreDestination]:
        self._real.stores(feature, backend)
        return super().stores(feature, backend)

    def locate(self, id: str) -> Destination:
        holders = (each for each in self._every_store if each.states([id])[0])
        return next(holders, None) or super().locate(id)


@contextmanager
def _patched(target: object, **values: object) -> Iterator[None]:
    attributes = vars(target)
    before = {name: attributes[name] for name in values if name in attributes}
    attributes.update(values)
    try:
        yield
    finally:
        for name in values:
            del attributes[name]
        attributes.update(before)
