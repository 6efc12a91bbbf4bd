"""From --app, --db and --allow to a runtime, here and in a worker's children."""

import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterable
from functools import partial
from operator import attrgetter

from taskferry.client.destination import Destination
from taskferry.client.runtime import Runtime, Taskferry
from taskferry.model.errors import ConfigError, TaskferryError
from taskferry.model.names import is_missing, loaded_module
from taskferry.model.text import redact
from taskferry.run.registry import FunctionRegistry
from taskferry.store.sqlite import SQLite


def load_runtime(
    app: str | None = None, db: str | None = None, allow: Iterable[str] = ()
) -> Runtime:
    """The runtime at "module:name", or one on a SQLite path or database URL.

    It also allows the modules in `allow`, and the current directory becomes importable.
    """
    if app and db:
        raise ConfigError(
            "Give --app (TASKFERRY_APP) or --db (TASKFERRY_DB), not both: "
            "an app's runtime names its own database."
        )
    modules = tuple(module_path(name) for each in allow for name in each.replace(",", " ").split())
    return _load(os.getcwd(), app and app.strip(), db and db.strip(), modules)


def module_path(given: str) -> str:
    """A module's name, from that or from its file's path, as a shell completes it."""
    return given.removesuffix(".py").removeprefix("./").replace("/", ".")


def require_database(runtime: Runtime) -> None:
    """Raise if there are only SQLite files that do not exist, which a read would create."""
    missing = [missing_file(each) for each in runtime.backends.all.values()]
    if all(missing):
        raise ConfigError(
            f"There is no database at {missing[0]}. Check --db or --app, and the current "
            "directory. `submit`, `worker` and `migrate` create a new one."
        )


def missing_file(backend: Destination) -> str | None:
    """The path of the backend's SQLite file, if that does not exist."""
    dialect = backend.setup.store and backend.setup.store.dialect
    absent = isinstance(dialect, SQLite) and not os.path.exists(dialect.path)
    return dialect.location if dialect and absent else None


def missing_modules(runtime: Runtime) -> list[str]:
    """The allowed modules that cannot be found from here."""

    def exists(name: str) -> bool:
        try:
            return bool(loaded_module(name) or importlib.util.find_spec(name))
        except Exception as error:
            # A parent package that fails to import is for each job to report.
            return not is_missing(name, error)

    return [name for name in runtime.registry.allowed_modules if not exists(name)]


def _load(directory: str, app: str | None, db: str | None, allow: tuple[str, ...]) -> Runtime:
    if directory not in sys.path:
        sys.path.insert(0, directory)
    if app:
        runtime = _import_app(app)
    elif db and "://" in db:
        runtime = Taskferry.from_url(db)
    elif db and re.search(r"(^|\s)(host|dbname|user|password)\s*=|:.*@", db):
        # Taken for a path, it would be quoted in errors, password and all.
        raise ConfigError("--db takes a path or a URL, such as postgresql://user@host/name.")
    else:
        runtime = Taskferry.local(db or "taskferry.db")
    # In place, since the application's tasks hold this very runtime.
    registry = runtime.registry
    registry.allowed_modules = FunctionRegistry([*registry.allowed_modules, *allow]).allowed_modules
    runtime.bootstrap = partial(_load, directory, app, db, allow)
    return runtime


def _import_app(app: str) -> Runtime:
    path, _, name = (part.strip() for part in app.partition(":"))
    path = module_path(path)
    if "://" in app or not all(path.split(".")):
        raise ConfigError(
            f"--app {redact(app)!r} is not 'module:name'. A database's path or URL goes in --db."
        )
    try:
        module = importlib.import_module(path)
    except TaskferryError:
        raise
    except Exception as error:
        if is_missing(path, error):
            raise ConfigError(
                f"--app: there is no module {path!r} in {os.getcwd()} or on Python's path."
            ) from None
        raise ConfigError(f"--app: importing {path!r} failed.\n{_trace(error)}") from error
    known = [key for key, value in vars(module).items() if isinstance(value, Runtime)]
    try:
        found = attrgetter(name or (known[0] if len(known) == 1 else "runtime"))(module)
    except AttributeError:
        found = None
    if not isinstance(found, Runtime):
        remedy = " or ".join(f"--app {path}:{key}" for key in known)
        raise ConfigError(
            f"--app {app!r} is not a Runtime. "
            + (f"Use {remedy}." if known else "Define one there: runtime = Taskferry.local().")
        )
    return found


def _trace(error: Exception) -> str:
    """Where the application failed. It quotes no source, since that may spell out a key."""
    import traceback

    machinery = (__file__, importlib.__file__, "<frozen importlib")
    places = [
        f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}'
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(machinery)
    ]
    return "\n".join([*places, redact(f"{type(error).__name__}: {error}")])
