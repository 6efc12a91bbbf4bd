"""The dialect for each of Django's database vendors. A new vendor is one more entry here."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urlsplit

from django.db.backends.base.base import BaseDatabaseWrapper
from taskferry import ConfigError
from taskferry.store.dialect import Dialect

from taskferry_django.database.sqlite import InMemory, ProjectFile


def _sqlite(wrapper: Any) -> Dialect:
    if wrapper.is_in_memory_db():
        return InMemory(wrapper.alias)
    name = str(wrapper.settings_dict["NAME"])
    # Django has SQLite read such a name as a URI.
    return ProjectFile(unquote(urlsplit(name).path) if name.startswith("file:") else name)


def _postgresql(wrapper: Any) -> Dialect:
    try:
        from psycopg import pq
        from psycopg.conninfo import make_conninfo
        from taskferry_postgres.dialect import Postgres
    except ImportError as error:
        raise ConfigError(
            f"Jobs in PostgreSQL need taskferry-postgres and psycopg 3: {error}. "
            "From a Taskferry checkout: pip install . packages/taskferry-postgres 'psycopg[binary]'"
        ) from None
    known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    parts = {key: value for key, value in wrapper.get_connection_params().items() if key in known}
    if role := wrapper.settings_dict["OPTIONS"].get("assume_role"):
        escaped = role.replace("\\", "\\\\").replace(" ", "\\ ")
        parts["options"] = f"{parts.get('options', '')} -c role={escaped}".strip()
    return Postgres(make_conninfo(**parts))


VENDORS: dict[str, Callable[[Any], Dialect]] = {"sqlite": _sqlite, "postgresql": _postgresql}


def dialect_for(wrapper: BaseDatabaseWrapper) -> Dialect:
    """A dialect for the same database as `wrapper`. It connects to nothing yet."""
    if wrapper.vendor not in VENDORS:
        raise ConfigError(
            f"Taskferry keeps jobs in SQLite or PostgreSQL, and the {wrapper.alias!r} database is "
            f"{wrapper.display_name}. Add one of those to DATABASES, say as 'jobs', set "
            "TASKFERRY = {'database': 'jobs'}, and run `python manage.py migrate --database jobs`."
        )
    return VENDORS[wrapper.vendor](wrapper)
