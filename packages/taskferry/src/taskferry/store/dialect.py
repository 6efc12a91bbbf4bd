"""The seam between the store's transitions and one database's SQL and connections."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Any, TypeVar

from taskferry.model.errors import BackendError

T = TypeVar("T")
Row = Sequence[Any]
Work = Callable[["Session"], T]

# Always true. Only walks in id order say it, so an index with this condition serves only them.
ANY_TASK = "task <> ''"


class Topic(StrEnum):
    """Wake-ups. They are only hints: polling finds whatever they miss."""

    WORK = "work"  # A job is ready.
    NEWS = "news"  # A due time, a schedule or a cancel request has changed.


class Conflict(BackendError):
    """A unique index refused a write, or it deadlocked. Nothing was written, so try again."""


class Session(ABC):
    """A connection, for the length of one piece of work.

    SQL marks parameters with `?`, and may use these tokens:

    - `{ids}`: after a column, tests membership of a parameter made by `ids()`;
    - `{for_update}`, `{skip_locked}`, `{for_key_share}`: row locks, at the end of a SELECT;
    - `{bigint}`, `{real}`, `{text}`, `{blob}`: column types;
    - `{clustered}`: ends a CREATE TABLE whose rows are small and found by their primary key.
    """

    now: Callable[[], float]
    # Statements for what this database needs beside the store's tables.
    add_extras: Sequence[str] = ()
    drop_extras: Sequence[str] = ()
    # If those keep count of the jobs: a query for each queue, state and number.
    counts: str | None = None
    # Whether they index (task, id), where ANY_TASK.
    indexes_tasks = False

    @abstractmethod
    def rows(self, sql: str, *parameters: object) -> Sequence[Row]:
        """Run a statement that returns rows."""

    @abstractmethod
    def run(self, sql: str, *parameters: object) -> int:
        """Run a statement, and return how many rows it changed."""

    @abstractmethod
    def insert(
        self, table: str, shared: Mapping[str, object], columns: Mapping[str, Sequence[object]]
    ) -> None:
        """Insert one row per item of the `columns`, each also with the `shared` values."""

    @abstractmethod
    def update(self, sql: str, types: Sequence[type], rows: Sequence[Row], *shared: object) -> None:
        """Apply `UPDATE table SET ... WHERE id = ? ...` for each row of parameters.

        The `shared` values fill the last marks. Of two rows that match one id, either may apply.
        """

    @abstractmethod
    def ids(self, values: Iterable[Any]) -> object:
        """The parameter for `{ids}`: any number of integers, or at least one string."""

    @abstractmethod
    def tables(self) -> set[str]:
        """The names of the tables in reach."""

    @abstractmethod
    def lock(self, name: str) -> None:
        """Wait for other transactions that took this lock, and hold it to the end of this one."""

    @abstractmethod
    def wake(self, topic: Topic) -> None:
        """Tell listeners, once the transaction commits."""

    def keep_apart(self, jobs: Sequence[int], payloads: Sequence[bytes]) -> Sequence[bytes | None]:
        """Return the payloads, with None for any that this wrote to `taskferry_payloads`."""
        return payloads

    def value(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, *parameters)
        return rows[0][0] if rows else None


def split_update(sql: str, width: int) -> tuple[str, str, str]:
    """Prepare `Session.update`'s statement for a join with `given(column1, column2, ...)`.

    The parts are what comes before WHERE, the column that holds the id, and the other conditions.
    """
    for number in range(1, width + 1):
        sql = sql.replace("?", f"given.column{number}", 1)
    change, id, conditions = re.split(r"\bWHERE\s+id = (given\.\w+)", sql)
    return change, id, conditions


class Listener:
    """A subscription to one topic. This one hears nothing, which leaves it all to polling."""

    def arm(self) -> None:
        """Ask for the next wake-up. Call it before looking, or within the write that looks."""

    def close(self) -> None:
        """End the subscription."""


class Dialect(ABC):
    """One database. It connects on first use, and is safe across threads and forks.

    Its methods raise `BackendError` for any fault of the database, and never show a password.
    """

    # For messages, and for telling two stores apart.
    location: str
    clock: Callable[[], float] = staticmethod(time.time)
    migrate_hint = "Run `taskferry migrate`, or call runtime.migrate()."

    @abstractmethod
    def read(self, work: Work[T], connection: object = None) -> T:
        """Run `work`, which only reads. Each statement may see later commits than the last."""

    @abstractmethod
    def write(self, work: Work[T], connection: object = None, *, single: bool = False) -> T:
        """Run `work` in one transaction, and return once that is durable.

        The work must be safe to repeat until it commits. `single` promises that it is one new job,
        which may save a BEGIN. With the caller's `connection`, the work joins its transaction, and
        leaves it usable if the work fails.
        """

    def listen(self, topic: Topic, callback: Callable[[], None]) -> Listener:
        """Call back from some thread after wake-ups. It survives the database going away."""
        return Listener()

    @abstractmethod
    def close(self) -> None:
        """Release connections. The next use opens new ones."""

    def may_create_schema(self, db: Session) -> bool:
        """Whether the database is Taskferry's own, so that nobody need be asked."""
        return False

    def is_test_database(self) -> bool:
        """Whether a test runner provides this database, so the test kit need not replace it."""
        return False

    def sync_clock(self) -> None:  # noqa: B027
        """Set `clock` by the server's, so that leases mean the same on every machine."""

    def attend(self, worker: str) -> Callable[[], None]:
        """Start showing that a worker lives, and return the function that ends it."""
        return lambda: None

    def is_attending(self, worker: str) -> bool | None:
        """Whether that worker's process exists, or None if only its lease can tell."""
        return None

    def forget(self, worker: str) -> None:  # noqa: B027
        """Clear away what `attend` left, once the worker's row is gone."""

    def ambient_connection(self) -> object:
        """A connection whose open transaction this thread's submits should join unasked."""
        return None
