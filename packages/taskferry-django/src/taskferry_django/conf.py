"""The `TASKFERRY` setting, and the runtime that it describes."""

import os
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import django
from django.apps import apps
from django.conf import ENVIRONMENT_VARIABLE, settings
from django.db import DEFAULT_DB_ALIAS, connections
from django.utils.functional import SimpleLazyObject, empty
from msgspec import Struct
from msgspec.structs import replace
from taskferry import ConfigError, FunctionRegistry, Runtime
from taskferry.client.config import Keys, read_config, section
from taskferry.client.factories import factory_name
from taskferry.model.options import check_options

APP = "taskferry_django"
WORKER_OPTIONS = (
    "queues",
    "processes",
    "threads",
    "coroutines",
    "grace",
    "lease",
    "max_jobs",
    "max_memory",
)

_CORE_KEYS = ("backends", "defaults", "routes", *Keys.__annotations__)
_OWN_KEYS = ("database", "worker", "options", "sync")
_ENGINES = ("celery", "dramatiq", "procrastinate")
_SOURCES = ("TASKFERRY", "SECRET_KEY", "SECRET_KEY_FALLBACKS", "INSTALLED_APPS")
HINT = (
    "add its module to TASKFERRY['allowed_modules'] in your settings "
    "(the project's own apps are allowed already)"
)


class Setting(Struct, frozen=True):
    """`TASKFERRY`, checked. `mapping` is the part that the core reads."""

    database: str
    worker: dict[str, Any]
    options: dict[str, Any]
    sync: bool
    mapping: dict[str, Any]


@cache
def setting() -> Setting:
    given = section(getattr(settings, "TASKFERRY", {}), "TASKFERRY", _OWN_KEYS + _CORE_KEYS)
    database = str(given.pop("database", DEFAULT_DB_ALIAS)).strip()
    worker = section(given.pop("worker", {}), "TASKFERRY['worker']", WORKER_OPTIONS)
    options = section(given.pop("options", {}), "TASKFERRY['options']")
    check_options(options, {})
    if not isinstance(sync := given.pop("sync", False), bool):
        raise ConfigError(f"TASKFERRY['sync'] must be True or False, not {sync!r}.")
    backends = given.get("backends", {"django": {"factory": "django"}})
    if isinstance(backends, Mapping):
        given["backends"] = {
            name: _with_database(section(entry, f"backend {name!r}"), database)
            for name, entry in backends.items()
        }
    return Setting(database, worker, options, sync, given)


def _with_database(entry: dict[str, Any], alias: str) -> dict[str, Any]:
    if factory_name(entry) in _ENGINES:
        store = entry.get("store", {"factory": "django"})
        if isinstance(store, Mapping):
            store = _with_database(section(store, "a store"), alias)
        return {**entry, "store": store}
    return {"alias": alias, **entry} if factory_name(entry) == "django" else entry


def store_aliases() -> set[str]:
    """The databases that need the store's tables. The models read the one named `database`."""
    backends = setting().mapping["backends"]
    entries = [*backends.values()] if isinstance(backends, Mapping) else []
    entries += [entry["store"] for entry in entries if isinstance(entry.get("store"), Mapping)]
    return {setting().database} | {
        entry["alias"] for entry in entries if factory_name(entry) == "django"
    }


def _own_apps() -> list[str]:
    """The installed apps that no package manager put there, or that sit beside the settings."""
    project = (getattr(settings, "SETTINGS_MODULE", None) or "").partition(".")[0]
    return [
        app.name
        for app in apps.get_app_configs()
        if (top := app.name.partition(".")[0]) not in ("django", APP)
        and (top == project or not {"site-packages", "dist-packages"} & set(Path(app.path).parts))
    ]


@cache
def current() -> Runtime:
    """The runtime of the settings in force. `runtime` stands for it, and is safe to import."""
    from taskferry_django.middleware import Django

    keys = [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]
    config = read_config({"signing_keys": keys, **setting().mapping})
    allowed = (f"{APP}.jobs", *_own_apps(), *config.allowed_modules)
    config = replace(config, allowed_modules=allowed, middleware=(Django, *config.middleware))
    built = Runtime(config, FunctionRegistry(allowed, hint=HINT))
    built.bootstrap = _Bootstrap()
    return built


class _Bootstrap:
    """Pickles with the names that the databases have then, which test runners change."""

    def __call__(self) -> Runtime:
        return current()

    def __reduce__(self) -> tuple[Any, ...]:
        names = {alias: str(entry["NAME"]) for alias, entry in connections.settings.items()}
        return partial, (_start_django, names)


def _start_django(names: Mapping[str, str]) -> Runtime:
    """Set up a worker's child process, on the databases that its parent uses."""
    if not apps.ready:
        if not settings.configured and ENVIRONMENT_VARIABLE not in os.environ:
            raise ConfigError(
                f"Worker processes load the settings that {ENVIRONMENT_VARIABLE} names. "
                "Set it, or run jobs in threads with TASKFERRY = {'worker': {'processes': 0}}."
            )
        for alias, entry in settings.DATABASES.items():
            if alias in names:
                entry["NAME"] = names[alias]
        django.setup()
    return current()


class _LazyRuntime(SimpleLazyObject):  # type: ignore[type-arg]
    """Python looks for special methods on the class, where Django's proxy lacks these two."""

    def __enter__(self) -> Runtime:
        return current()

    def __exit__(self, *_: object) -> None:
        current().close()


_lazy: Any = _LazyRuntime(current)
runtime = cast(Runtime, _lazy)


def forget(**change: Any) -> None:
    """Follow `override_settings`."""
    if change["setting"] in _SOURCES:
        if current.cache_info().currsize:
            current().close()
        setting.cache_clear()
        current.cache_clear()
        _lazy._wrapped = empty
