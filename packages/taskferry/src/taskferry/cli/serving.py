"""Starting the worker that a backend needs. Children import this, so it loads no click."""

import logging
import os
import pickle
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from taskferry import system
from taskferry.backend import Launch
from taskferry.cli.escaping import plain
from taskferry.cli.loading import missing_modules
from taskferry.client.runtime import Runtime
from taskferry.model.durations import Duration, seconds
from taskferry.model.errors import ConfigError
from taskferry.model.options import queue_names

log = logging.getLogger("taskferry.worker")


def run_worker(
    runtime: Runtime,
    *,
    backend: str | None = None,
    queues: Iterable[str] = (),
    processes: int | None = None,
    threads: int | None = None,
    coroutines: int | None = None,
    grace: Duration | None = None,
    lease: Duration | None = None,
    max_jobs: int | None = None,
    max_memory: int | str | None = None,
    name: str | None = None,
    burst: bool = False,
    once: bool = False,
    log_level: str = "info",
) -> int:
    """Run the backend's worker until it stops, and return its exit code.

    That is the engine's own worker if there is an engine. `processes` defaults to one per CPU.
    """
    setup = runtime.backends.named(backend).setup
    names = queue_names(queues)
    _log_by_default(log_level)
    runtime.bootstrap = partial(_with_logging, runtime.recipe(), log_level)
    ours = _given(
        coroutines=coroutines, lease=lease, max_jobs=max_jobs, max_memory=max_memory, name=name
    )
    if setup.engine:
        if flag := next(iter(ours), "burst" * burst or "once" * once):
            raise ConfigError(
                f"Backend {setup.name!r} is run by its engine's own worker, which has no "
                f"--{flag.replace('_', '-')}. It takes --queue, --processes, --threads and --grace."
            )
        return setup.engine.launch(
            Launch(
                bootstrap=pickle.dumps(runtime.recipe()),
                backend=setup.name,
                queues=names or None,
                processes=processes,
                threads=threads,
                grace=None if grace is None else seconds(grace, "grace"),
            )
        )
    _require_tasks(runtime)
    processes = system.cpu_count() if processes is None else processes
    options = ours | _given(threads=threads, grace=grace)
    worker = runtime.worker(names, processes, backend=backend, **options)
    assert setup.store is not None
    # A store that cannot be used should be an error, not a banner and then an error.
    setup.store.read(lambda db: None)
    log.info(
        "Serving %s of %s, with --processes %d --threads %d.",
        ", ".join(names) or "every queue",
        setup.store.dialect.location,
        processes,
        threads or 1,
    )
    worker.run(burst=burst, once=once)
    return 0


def _require_tasks(runtime: Runtime) -> None:
    if runtime.registry.tasks():
        return
    missing = missing_modules(runtime)
    if len(missing) == len(runtime.registry.allowed_modules):
        remedy = (
            f"There is no module {missing[0]!r} in {os.getcwd()} or on Python's path."
            if missing
            else "Before `worker`, give --allow MODULE, or an --app that imports your @task "
            "functions."
        )
        raise ConfigError(f"This worker could run no task, and would fail every job. {remedy}")


def _given(**options: object) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


class _PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return plain(super().format(record))


def _log_by_default(level: str) -> None:
    """Log to standard error, unless the application has arranged something."""
    if not log.hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(_PlainFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        logging.basicConfig(level=level.upper(), handlers=[handler])


def _with_logging(recipe: Callable[[], Runtime], level: str) -> Runtime:
    runtime = recipe()
    _log_by_default(level)
    return runtime
