"""A database with Taskferry's schema in it."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from taskferry.model import ids
from taskferry.model.errors import SchemaError
from taskferry.store import schema
from taskferry.store.dialect import Conflict, Dialect, Session, Work

P = ParamSpec("P")
T = TypeVar("T")

_CONFLICT_RETRIES = 20


class Store:
    """Runs transitions, once the schema is known to be the right one."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._identity = ""

    @property
    def identity(self) -> str:
        """Random, and the same however the database is reached."""
        return self._identity or self._check(None)

    def now(self) -> float:
        return self.dialect.clock()

    def read(
        self, work: Callable[Concatenate[Session, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        if not self._identity:
            self._check(None)
        return self.dialect.read(lambda db: work(db, *args, **kwargs))

    def write(
        self, work: Callable[Concatenate[Session, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return self.transact(lambda db: work(db, *args, **kwargs))

    def transact(self, work: Work[T], connection: object = None, single: bool = False) -> T:
        """`Dialect.write`, tried again after conflicts. The work must be safe to repeat."""
        if not self._identity:
            self._check(connection)
        retries = _CONFLICT_RETRIES
        while True:
            try:
                return self.dialect.write(work, connection, single=single)
            except Conflict:
                if not (retries := retries - 1):
                    raise
                ids.redraw()

    def joining(self, connection: object = None) -> object:
        """The connection whose transaction a caller's write joins: the one given, if any."""
        return self.dialect.ambient_connection() if connection is None else connection

    def migrate(self) -> bool:
        """Create or upgrade the tables, and return whether anything changed."""
        found = self.dialect.write(schema.migrate)
        self._check(None)
        return found < schema.VERSION

    def _check(self, connection: object) -> str:
        dialect = self.dialect

        def inspect(db: Session) -> tuple[bool, int, str]:
            return dialect.may_create_schema(db), *schema.installed(db)

        own, version, identity = dialect.read(inspect, connection)
        if version < schema.VERSION and own:
            dialect.write(schema.migrate)
            version, identity = dialect.read(schema.installed)
        if version > schema.VERSION:
            raise SchemaError(
                f"{dialect.location} has Taskferry schema {version}, which is newer than this "
                f"Taskferry's {schema.VERSION}. Upgrade Taskferry."
            )
        if version < schema.VERSION:
            problem = f"an older Taskferry schema ({version})" if version else "no Taskferry tables"
            raise SchemaError(f"{dialect.location} has {problem}. {dialect.migrate_hint}")
        self._identity = identity
        return identity
