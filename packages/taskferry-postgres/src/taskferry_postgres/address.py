"""Where a database is, and how to speak of its faults without its password."""

import os

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from taskferry.model.errors import BackendError, ConfigError, SchemaError
from taskferry.store.dialect import Conflict, Dialect

# A silent network must end in an error, not a hang. The URL may override any of these.
_DEFAULTS = {
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
    "fallback_application_name": "taskferry",
}

_REMEDIES: dict[type[Exception], str] = {
    errors.LockNotAvailable: "Another session has held a transaction open for too long.",
    errors.InFailedSqlTransaction: "Roll back the transaction of connection= first.",
    errors.InsufficientPrivilege: "Grant it to this role, or connect as another.",
    errors.ReadOnlySqlTransaction: "Connect to the primary, in a transaction that may write.",
    errors.InvalidSchemaName: "Create the schema that search_path names.",
    errors.DiskFull: "Nothing was written. Free some disk space and try again.",
}


class Address:
    """A URL or a libpq connection string. `location` is safe to show."""

    def __init__(self, url: str) -> None:
        self._parts = parts = _parse(url)
        defaults = _DEFAULTS | {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "5")}
        self.conninfo = make_conninfo("", **defaults | parts | {"client_encoding": "UTF8"})
        user = f"{parts['user']}@" if "user" in parts else ""
        port = f":{parts['port']}" if "port" in parts else ""
        host = parts.get("host") or parts.get("hostaddr", "")
        query = "&".join(f"{key}={parts[key]}" for key in ("service", "options") if key in parts)
        self.location = f"postgresql://{user}{host}{port}/{parts.get('dbname', '')}"
        self.location += f"?{query}" if query else ""

    def is_reached_by(self, info: psycopg.ConnectionInfo) -> bool:
        """Whether a connection was opened with the same words. Others may lead here too."""
        theirs = {"port": "5432"} | info.get_parameters()
        ours = {"port": "5432"} | self._parts
        return all(
            theirs.get(key, "") == ours.get(key, "")
            for key in ("host", "port", "dbname", "user", "options")
        )

    def explain(self, error: psycopg.Error, remedy: str = "") -> BackendError:
        # The primary message only: the detail may quote a job's arguments.
        cause = " ".join((error.diag.message_primary or str(error)).split()).rstrip(".")
        message = f"Cannot use {self.location}: {cause}{'.' * (not cause.endswith('?'))}"
        if isinstance(error, errors.UniqueViolation | errors.DeadlockDetected):
            return Conflict(f"{message} Nothing was written. Try again in a new transaction.")
        if isinstance(error, errors.UndefinedTable):
            return SchemaError(f"{message} {Dialect.migrate_hint}")
        return BackendError(f"{message} {_REMEDIES.get(type(error), remedy)}".strip())


def _parse(url: str) -> dict[str, str]:
    text = url.strip() if isinstance(url, str) else ""
    scheme, is_url, rest = text.partition("://")
    if is_url and "=" not in scheme:
        # SQLAlchemy's spelling names a driver too.
        text = f"{scheme.lower().partition('+')[0]}://{rest}"
    else:
        is_url = ""
    try:
        parts = {key: str(value) for key, value in conninfo_to_dict(text).items()}
    except (psycopg.Error, UnicodeError):
        # libpq's own message would quote the password.
        parts = {}
    # A stray @ or / moves a piece of the password into a part that messages show.
    stray = is_url and ("@" in parts.get("host", "") or "@" in _path(rest))
    if not (parts or text in ("postgresql://", "postgres://")) or stray or not _has_ports(parts):
        raise ConfigError(
            "The postgres backend's url must look like postgresql://user:password@host:5432/name, "
            "with only libpq's parameters after a '?'. In a password, write @ as %40, / as %2F "
            "and % as %25."
        )
    return parts


def _path(rest: str) -> str:
    return rest.partition("/")[2].partition("?")[0]


def _has_ports(parts: dict[str, str]) -> bool:
    return all(port.isdecimal() for port in parts.get("port", "").split(",") if port)
