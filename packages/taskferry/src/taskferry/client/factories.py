"""Building a backend from its entry in the mapping."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from taskferry.backend import Backend
from taskferry.client.config import backend_from_url, section
from taskferry.client.destination import Destination
from taskferry.client.engine import EngineDestination
from taskferry.client.inline import Inline, InlineDestination
from taskferry.client.stored import StoreDestination
from taskferry.model.capability import EVERYTHING, WITH_STORE
from taskferry.model.errors import ConfigError, suggestion
from taskferry.model.names import import_object
from taskferry.model.state import State
from taskferry.run.runner import Runner
from taskferry.store.dialect import Dialect
from taskferry.store.sqlite import SQLite
from taskferry.store.store import Store
from taskferry.worker.setup import Setup

# Also entry points, but looking those up would slow every start.
_BUILT_IN: dict[str, Callable[..., object]] = {"sqlite": SQLite, "inline": Inline}
_OWN_PACKAGES = ("celery", "django", "dramatiq", "postgres", "procrastinate")


def factory_name(entry: Mapping[str, Any]) -> str:
    """The entry's factory in its usual spelling."""
    name = str(entry.get("factory", "")).strip().lower()
    return {"postgresql": "postgres", "sqlite3": "sqlite"}.get(name, name)


def build(
    name: str, entry: Mapping[str, Any], runner: Runner, keep: Mapping[State, float]
) -> Destination:
    """Connect to nothing, but check all that can be checked without connecting."""
    options = dict(entry)
    store = options.pop("store", None)
    made = _make(options, f"backend {name!r}")
    shared: dict[str, Any] = {"name": name, "runner": runner, "keep": keep}
    if isinstance(made, Backend):
        if store is None:
            return EngineDestination(Setup(capabilities=made.capabilities, engine=made, **shared))
        where = f"the store of backend {name!r}"
        dialect = _make(
            backend_from_url(store) if isinstance(store, str) else section(store, where), where
        )
        if not isinstance(dialect, Dialect):
            raise ConfigError(f"Only a SQLite or PostgreSQL database can be {where}.")
        return StoreDestination(
            Setup(capabilities=WITH_STORE, engine=made, store=Store(dialect), **shared)
        )
    if store is not None:
        raise ConfigError(f"Backend {name!r} takes no 'store': only an engine's adapter does.")
    if isinstance(made, Dialect):
        return StoreDestination(Setup(capabilities=EVERYTHING, store=Store(made), **shared))
    if isinstance(made, Inline):
        return InlineDestination(Setup(capabilities=made.capabilities, **shared))
    raise ConfigError(
        f"The factory of backend {name!r} gave a {type(made).__name__}, not a Backend."
    )


def _make(entry: Mapping[str, Any], where: str) -> object:
    factory = _find(entry, where)
    options = {key: value for key, value in entry.items() if key != "factory"}
    signature = inspect.signature(factory)
    try:
        signature.bind(**options)
    except TypeError as error:
        unknown = [key for key in options if key not in signature.parameters]
        if not unknown:
            raise ConfigError(f"In {where}: {error}.") from None
        hint = suggestion(unknown[0], [*signature.parameters, "factory", "store"])
        raise ConfigError(f"{unknown[0]!r} is not an option of {where}. {hint}") from None
    return factory(**options)


def _find(entry: Mapping[str, Any], where: str) -> Callable[..., object]:
    given, name = entry.get("factory"), factory_name(entry)
    factory: Callable[..., object]
    if callable(given):
        factory = given
    elif name in _BUILT_IN:
        factory = _BUILT_IN[name]
    elif ":" in name:
        factory = import_object(str(given))
    else:
        factory = _load_plugin(name, where)
    return factory


def _load_plugin(name: str, where: str) -> Any:
    from importlib.metadata import entry_points

    plugins = entry_points(group="taskferry.backends")
    if name in plugins.names:
        try:
            return plugins[name].load()
        except ImportError as error:
            raise ConfigError(f"The {name!r} factory of {where} cannot load: {error}") from error
    if name in _OWN_PACKAGES:
        raise ConfigError(
            f"The {name!r} factory of {where} is in the taskferry-{name} package, which is not "
            f"installed. From a Taskferry checkout: pip install . packages/taskferry-{name}"
        )
    hint = suggestion(name, {*plugins.names, *_BUILT_IN, *_OWN_PACKAGES})
    problem = f"an unknown factory, {name!r}" if name else "no 'factory'"
    raise ConfigError(f"There is {problem} in {where}. {hint}")
