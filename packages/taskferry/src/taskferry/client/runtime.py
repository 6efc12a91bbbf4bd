"""The object that applications hold."""

import importlib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, Unpack

from taskferry.backend import Backend
from taskferry.client import factories
from taskferry.client.backends import Backends
from taskferry.client.config import Config, Keys, backend_from_url, read_config
from taskferry.client.group import Group
from taskferry.client.handle import Handle, not_found
from taskferry.client.orders import Desk
from taskferry.client.stored import IdRange
from taskferry.client.tasks import Tasks
from taskferry.model import ids, text
from taskferry.model.capability import Capability
from taskferry.model.durations import Duration
from taskferry.model.errors import ConfigError, JobNotFound, UnsupportedCapability
from taskferry.model.names import is_missing, module_name
from taskferry.model.reports import WorkerInfo
from taskferry.run.middleware import load_middleware
from taskferry.run.registry import FunctionRegistry
from taskferry.run.runner import Runner
from taskferry.store import selection, workers
from taskferry.wire.sealer import Sealer
from taskferry.worker.setup import Setup

if TYPE_CHECKING:
    from taskferry.client.activity import Activity
    from taskferry.client.jobs import Jobs
    from taskferry.client.schedules import Schedules
    from taskferry.worker.worker import Worker


class Taskferry:
    """Builds a `Runtime`. None of these connects to anything."""

    @staticmethod
    def from_mapping(mapping: Mapping[str, Any]) -> "Runtime":
        return Runtime(read_config(mapping))

    @staticmethod
    def from_url(url: str, **keys: Unpack[Keys]) -> "Runtime":
        """One store, from "sqlite:///path" or "postgresql://..."."""
        entry = backend_from_url(url)
        return Taskferry.from_mapping({**keys, "backends": {entry["factory"]: entry}})

    @staticmethod
    def local(path: str | os.PathLike[str] = "taskferry.db", **keys: Unpack[Keys]) -> "Runtime":
        """The built-in queue, in a SQLite file."""
        if isinstance(path, str) and "://" in path:
            raise ConfigError("Taskferry.local takes a file's path. For a URL, use from_url.")
        entry = {"factory": "sqlite", "path": path}
        return Taskferry.from_mapping({**keys, "backends": {"sqlite": entry}})


class Workers:
    """`runtime.workers`."""

    def __init__(self, backends: Backends) -> None:
        self._backends = backends

    def list(self, backend: str | None = None) -> list[WorkerInfo]:
        """The workers that hold a lease on any store, or on that of one backend."""
        stores = self._backends.stores("listing workers", backend)
        return [worker for where in stores for worker in where.store.read(workers.describe)]


class Runtime:
    """Configured backends, and all that can be done with them. Safe across threads and forks.

    `bootstrap`, if set, is a picklable callable that builds this runtime in a worker's child
    process. Without it, children rebuild the configuration and import the modules of known tasks.
    """

    def __init__(self, config: Config, registry: FunctionRegistry | None = None) -> None:
        self.config = config
        self.bootstrap: Callable[[], Runtime] | None = None
        self.registry = registry or FunctionRegistry(config.allowed_modules)
        sealer = Sealer(
            keys=config.signing_keys,
            serializer=config.serializer,
            compress=config.compress,
            allows=self.registry.allows,
        )
        self._runner = Runner(self.registry, sealer, load_middleware(config.middleware))
        self.backends = Backends(
            {
                name: factories.build(name, entry, self._runner, config.keep)
                for name, entry in config.backends.items()
            },
            config.default,
        )
        self.tasks = Tasks(Desk(config, self.backends, self.registry), self._runner)
        self.workers = Workers(self.backends)

    # These three load on first use, since most processes only submit or run jobs.
    @cached_property
    def jobs(self) -> "Jobs":
        from taskferry.client.jobs import Jobs

        return Jobs(self.backends)

    @cached_property
    def activity(self) -> "Activity":
        from taskferry.client.activity import Activity

        return Activity(self.backends)

    @cached_property
    def schedules(self) -> "Schedules":
        from taskferry.client.schedules import Schedules

        return Schedules(self.tasks, self.backends)

    def capabilities(self, backend: str | None = None) -> frozenset[Capability]:
        """What the named backend, or the default one, can do."""
        return self.backends.named(backend).capabilities

    def get(self, id: str) -> Handle[Any]:
        """The handle of a job submitted from any process. Using it raises if there is none."""
        if not isinstance(id, str) or not re.fullmatch(
            r"[\w.~-]{1,64}", id := id.strip(), re.ASCII
        ):
            raise not_found(id)
        return Handle(id, self.backends.locate)

    def group(self, name: str) -> Group[Any]:
        """The jobs with this `group=` name or `Group.id`, or the latest workflow of this name."""
        text.name(name, "A group's name")
        for where in self.backends.stores("finding a group"):
            id = where.store.read(selection.resolve_group, name)
            if id is None:
                continue
            wanted, members = selection.Selection(group=id), ids.batch_members(id)
            if members is None:
                numbers = where.store.read(selection.newest, wanted, 2**31)
                return Group(id, [ids.show(number) for number in reversed(numbers)], where)
            if not members or where.store.read(selection.newest, wanted, 1):
                return Group(id, IdRange(members), where)
        raise JobNotFound(f"There is no group or workflow {name!r}.")

    def migrate(self) -> bool:
        """Create or upgrade the tables of every store. Return whether anything changed."""
        return any([where.store.migrate() for where in self.backends.stored])  # noqa: C419

    def worker(
        self,
        queues: Iterable[str] | str | None = None,
        processes: int = 0,
        threads: int = 1,
        grace: Duration = 25,
        lease: Duration = 15,
        max_jobs: int | None = None,
        max_memory: int | str | None = None,
        *,
        coroutines: int = 1000,
        name: str | None = None,
        backend: str | None = None,
    ) -> "Worker":
        """A worker for `queues`, by default all of them.

        It runs `threads` sync jobs and `coroutines` async jobs at once, in each of `processes`
        children or else in this process. A child is replaced after `max_jobs` jobs, or once it uses
        `max_memory`. Running jobs have `grace` to finish at shutdown. A worker that has been silent
        for `lease` is presumed dead. Its id starts with `name`, or else with the host's.
        """
        from taskferry.worker.worker import Worker, check_settings

        setup = self.backends.named(backend).setup
        if setup.store is None:
            raise UnsupportedCapability(
                f"Backend {setup.name!r} has no store for Taskferry's worker to take jobs from. "
                + ("Start its engine's own worker." if setup.engine else "Its jobs run at submit.")
            )
        settings = check_settings(
            name=name,
            queues=queues,
            processes=processes,
            threads=threads,
            coroutines=coroutines,
            grace=grace,
            lease=lease,
            max_jobs=max_jobs,
            max_memory=max_memory,
            load=partial(_load_setup, self.recipe(), setup.name),
        )
        if processes and not self.bootstrap:
            self._check_children_can_import()
        return Worker(setup, setup.store, settings)

    def _check_children_can_import(self) -> None:
        # multiprocessing imports a script again, but not a __main__.py or an interactive session.
        for target in self.registry.tasks():
            module = target.name.partition(":")[0]
            if module == module_name("__main__") and module.rpartition(".")[2] == "__main__":
                raise ConfigError(
                    f"Child processes cannot import {target.name} from a __main__.py or an "
                    "interactive session. Move it to another module, or use processes=0."
                )

    def recipe(self) -> Callable[[], "Runtime"]:
        """A picklable callable that builds this runtime in another process."""
        modules = {target.name.partition(":")[0] for target in self.registry.tasks()}
        # multiprocessing imports the script itself.
        others = sorted(modules - {module_name("__main__")})
        return self.bootstrap or partial(_rebuild, self.config, others)

    def engine_setup(self, engine: str, backend: str | None) -> Setup:
        """For a `Dispatcher`: the backend that it serves."""
        if backend is not None:
            return self.backends.named(backend).setup
        entries = self.config.backends.items()
        names = [name for name, entry in entries if factories.factory_name(entry) == engine]
        setups = [self.backends.named(name).setup for name in names]
        if len({setup.store and setup.store.dialect.location for setup in setups}) > 1:
            raise ConfigError(
                f"The runtime has several {engine} backends with different stores. "
                f"Say which one this worker serves, with backend= one of: {', '.join(names)}."
            )
        fallback = Setup(name=engine, capabilities=Backend.capabilities, runner=self._runner)
        return setups[0] if setups else fallback

    def close(self) -> None:
        """Release connections. Using the runtime again opens new ones."""
        for destination in self.backends.all.values():
            destination.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Runtime with {', '.join(self.backends.all)}>"


def _rebuild(config: Config, modules: Iterable[str]) -> Runtime:
    for module in modules:
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            # It was loaded from a path, not by name. Only its own tasks will be missing.
            if not is_missing(module, error):
                raise
    return Runtime(config)


def _load_setup(recipe: Callable[[], Runtime], backend: str) -> Setup:
    return recipe().backends.named(backend).setup
