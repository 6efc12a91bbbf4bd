"""A runtime's backends, and finding the one that a job is on."""

from collections.abc import Mapping

from taskferry.client.config import backend_name
from taskferry.client.destination import Destination
from taskferry.client.handle import not_found
from taskferry.client.stored import StoreDestination
from taskferry.model import ids
from taskferry.model.capability import Capability
from taskferry.model.errors import ConfigError, UnsupportedCapability


class Backends:
    """`stored` has each store once, even if several backends share it."""

    def __init__(self, destinations: Mapping[str, Destination], default: str | None) -> None:
        self.all = destinations
        self._default = default
        by_location = {
            each.store.dialect.location: each
            for each in reversed(list(destinations.values()))
            if isinstance(each, StoreDestination)
        }
        self.stored = list(by_location.values())[::-1]

    def named(self, backend: str | None) -> Destination:
        """The backend of this name, or the default one."""
        if backend is None and self._default is None:
            raise ConfigError(f"There is no default backend. Name one of: {', '.join(self.all)}.")
        return self.all[backend_name(backend or self._default, self.all, "backend=")]

    def stores(self, feature: str, backend: str | None = None) -> list[StoreDestination]:
        """Every store, or that of the named backend. There is at least one."""
        if backend is None and self.stored:
            return self.stored
        return [_store(self.named(backend or self._default or next(iter(self.all))), feature)]

    def store_of(self, id: str, feature: str) -> StoreDestination:
        return _store(self.locate(id), feature)

    def locate(self, id: str) -> Destination:
        """The backend that has this job. One without `STATE` cannot deny having it."""
        if len(self.all) == 1:
            return self.named(None)
        # The shape of the id says whether a store made it.
        if ids.parse(id) is not None:
            candidates: list[Destination] = [*self.stored]
        else:
            candidates = [each for each in self.all.values() if not each.setup.store]
        candidates.sort(
            key=lambda each: (Capability.STATE not in each.capabilities, each.name != self._default)
        )
        for each in candidates:
            if Capability.STATE in each.capabilities:
                if each.states([id])[0]:
                    return each
            elif len(id) >= 32:
                return each
        raise not_found(id)


def _store(destination: Destination, feature: str) -> StoreDestination:
    if isinstance(destination, StoreDestination):
        return destination
    lacks = (
        "" if Capability.STATE in destination.capabilities else " and lacks the STATE capability"
    )
    raise UnsupportedCapability(
        f"Backend {destination.name!r} has no store{lacks}, which {feature} needs. Use a 'sqlite' "
        "or 'postgres' backend, or give an engine a 'store' (such as \"store\": \"sqlite:///jobs.db\")."
    )
