"""Reading a runtime's mapping."""

from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, TypedDict
from urllib.parse import parse_qsl, unquote

from msgspec import Struct

from taskferry.model.durations import Duration, seconds
from taskferry.model.errors import ConfigError, InvalidOption, suggestion
from taskferry.model.state import State
from taskferry.model.text import redact
from taskferry.run.middleware import Middleware


class Keys(TypedDict, total=False):
    """The keys of a mapping that do not name backends."""

    allowed_modules: Sequence[str]
    signing_keys: Sequence[str | bytes]
    serializer: str
    compress: bool
    keep: Mapping[str, Duration]
    middleware: Sequence[Middleware | type[Middleware] | str]


class Route(Struct, frozen=True):
    backend: str
    task: str = "*"
    queue: str = "*"

    def matches(self, task: str, queue: str) -> bool:
        spellings = (task, task.replace(":", "."))
        return fnmatchcase(queue, self.queue) and any(fnmatchcase(s, self.task) for s in spellings)


class Config(Struct, frozen=True, kw_only=True):
    """A checked mapping."""

    backends: dict[str, dict[str, Any]]
    default: str | None
    routes: tuple[Route, ...]
    allowed_modules: tuple[str, ...]
    signing_keys: tuple[str | bytes, ...]
    serializer: str
    compress: bool
    keep: dict[State, float]
    middleware: tuple[object, ...]

    def __repr__(self) -> str:
        return f"<config of {', '.join(self.backends)}>"


def read_config(mapping: Mapping[str, Any]) -> Config:
    known = ["backends", "defaults", "routes", *Keys.__annotations__]
    top = section(mapping, "the configuration", known)
    backends = {
        name: section(entry, f"backend {name!r}")
        for name, entry in _mapping(top.get("backends", {}), "'backends'").items()
    }
    if not backends:
        raise ConfigError(
            "The configuration has no backends. Add one, such as "
            "{'backends': {'main': {'factory': 'sqlite', 'path': 'jobs.db'}}}."
        )
    default = section(top.get("defaults", {}), "'defaults'", ["task"]).get("task")
    if default is None and len(backends) == 1:
        (default,) = backends
    routes = tuple(_route(entry, backends) for entry in _list(top, "routes"))
    if default is None and not routes:
        raise ConfigError(
            "With several backends, say which one takes jobs by default: "
            f"'defaults': {{'task': {next(iter(backends))!r}}}."
        )
    return Config(
        backends=backends,
        default=None if default is None else backend_name(default, backends, "'defaults'"),
        routes=routes,
        allowed_modules=_list(top, "allowed_modules"),
        signing_keys=_list(top, "signing_keys"),
        serializer=top.get("serializer", "json"),
        compress=top.get("compress", False),
        keep=_keep(top.get("keep", {})),
        middleware=_list(top, "middleware"),
    )


def section(value: object, where: str, known: Collection[str] | None = None) -> dict[str, Any]:
    """A mapping with tidy keys, without those set to None, and with no unknown ones."""
    entries = {}
    for given, entry in _mapping(value, where).items():
        key = str(given).strip().lower()
        if known is not None and key not in known:
            raise ConfigError(f"{given!r} is not a key of {where}. {suggestion(key, known)}")
        if key in entries:
            raise ConfigError(f"{key!r} is given twice in {where}.")
        if entry is not None:
            entries[key] = entry
    return entries


def backend_name(name: object, backends: Collection[str], where: str) -> str:
    found = name if name in list(backends) else str(name).strip()
    if found not in backends:
        raise ConfigError(
            f"{where} names an unknown backend, {name!r}. {suggestion(name, backends)}"
        )
    return str(found)


def backend_from_url(url: str) -> dict[str, Any]:
    """The `backends` entry that a database URL stands for."""
    scheme, separator, rest = str(url).strip().partition("://")
    # SQLAlchemy's URLs name a driver too.
    scheme = scheme.lower().partition("+")[0]
    if separator and scheme in ("postgresql", "postgres"):
        return {"factory": "postgres", "url": f"postgresql://{rest}"}
    if separator and scheme == "sqlite" and rest.startswith("/"):
        path, _, query = rest[1:].partition("?")
        return {"factory": "sqlite", "path": unquote(path), **dict(parse_qsl(query))}
    raise ConfigError(
        f"{redact(str(url))!r} is not the URL of a store. Write 'sqlite:///relative.db', "
        "'sqlite:////absolute.db' or 'postgresql://user:password@host/database'. "
        "A broker's URL goes in a backend: {'factory': 'dramatiq', 'broker': URL}."
    )


def _mapping(value: object, where: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise ConfigError(f"Expected a mapping for {where}, not a {type(value).__name__}.")
    return value


def _list(top: Mapping[str, Any], key: str) -> tuple[Any, ...]:
    value = top.get(key, ())
    return tuple(value) if isinstance(value, list | tuple | set | frozenset) else (value,)


def _route(entry: object, backends: Collection[str]) -> Route:
    fields = section(entry, "a route", Route.__struct_fields__)
    name = backend_name(fields.pop("backend", None), backends, "A route")
    return Route(name, **{key: str(glob).strip() for key, glob in fields.items()})


def _keep(value: object) -> dict[State, float]:
    try:
        keep = {
            State.parse(state): seconds(age, f"keep[{state!r}]")
            for state, age in section(value, "'keep'").items()
        }
    except InvalidOption as error:
        raise ConfigError(f"In 'keep': {error}") from None
    if unfinished := [state for state in keep if not state.finished]:
        raise ConfigError(f"'keep' is for finished jobs, and {unfinished[0]} jobs are not.")
    return keep
