"""Taskferry's own connections."""

import os
import threading
from time import monotonic

import psycopg
from psycopg.pq import ConnStatus, TransactionStatus
from taskferry.model.errors import BackendError

from taskferry_postgres.address import Address
from taskferry_postgres.links import SyncLink

SIZE = 8
_PATIENCE = 60.0
_IDLE_LIFE = 60.0

_SETTINGS = {
    # A queue's statistics are always stale. Each statement is written for one index, and these
    # leave the planner no other way to run it.
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_sort": "off",
    "enable_incremental_sort": "off",
    "plan_cache_mode": "force_generic_plan",
    "max_parallel_workers_per_gather": "0",
    "jit": "off",
    # The server ends the session of a suspended process, which frees its locks.
    "idle_in_transaction_session_timeout": "5s",
    "tcp_user_timeout": "30s",
    # Less than a lease, since the thread that renews it does chores too.
    "lock_timeout": "10s",
}

_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"


class Line(SyncLink):
    """A connection in autocommit mode, and what its transactions must begin with.

    Behind a pooler the session is shared with strangers, so nothing is set or prepared in it.
    """

    def __init__(self, address: Address) -> None:
        try:
            connection = psycopg.connect(address.conninfo, autocommit=True)
        except psycopg.Error as error:
            remedy = "Check the URL, and that the server is running."
            # The original holds the connection's parameters.
            raise address.explain(error, remedy) from None
        super().__init__(connection)
        self.used_at = monotonic()
        try:
            self._configure(address)
        except BaseException:
            connection.close()
            raise

    def _configure(self, address: Address) -> None:
        ((pid, commits, encoding),) = self.rows(
            """SELECT pg_backend_pid(), current_setting('synchronous_commit'),
            current_setting('server_encoding')"""
        )
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise BackendError(
                f"{address.location} is encoded in {encoding}, which cannot hold every name and "
                "error message. Use a database created with ENCODING 'UTF8'."
            )
        # A pooler greets its clients with a process id of its own invention.
        self.shared = pid != self.connection.info.backend_pid
        self.prepare = not self.shared
        settings = _SETTINGS | ({"synchronous_commit": "on"} if commits == "off" else {})
        scope = "LOCAL" if self.shared else "SESSION"
        script = "; ".join(f"SET {scope} {name} = '{value}'" for name, value in settings.items())
        self.durable_alone = not (self.shared and commits == "off")
        self.begin_write = f"{_BEGIN}; {script}" if self.shared else _BEGIN
        self.begin_read = self.begin_write if self.shared else ""
        if not self.shared:
            self.run(script)

    @property
    def lost(self) -> bool:
        return self.connection.pgconn.status == ConnStatus.BAD

    def abandon(self) -> None:
        """Close it in a forked child, without a word to the server, which the parent still uses."""
        if not self.connection.closed:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self.connection.fileno())
            self.connection.close()


class Pool:
    """Opens lines as they are needed, up to `SIZE`. Any that it hands out may prove dead."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._idle: list[Line] = []
        self._lock = threading.Lock()
        self._room = threading.Semaphore(SIZE)

    def take(self) -> Line:
        if not self._room.acquire(timeout=_PATIENCE):
            raise BackendError(
                f"All {SIZE} connections to {self._address.location} have been busy for "
                f"{_PATIENCE:.0f} s. Look for a stalled server or a long-held lock."
            )
        try:
            with self._lock:
                if self._idle:
                    return self._idle.pop()
            return Line(self._address)
        except BaseException:
            self._room.release()
            raise

    def give_back(self, line: Line) -> None:
        """A line that is not idle is closed, which also rolls its transaction back."""
        line.used_at = monotonic()
        with self._lock:
            if line.connection.pgconn.transaction_status == TransactionStatus.IDLE:
                self._idle.append(line)
                if self._idle[0].used_at < line.used_at - _IDLE_LIFE:
                    self._idle.pop(0).connection.close()
            else:
                line.connection.close()
        self._room.release()

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().connection.close()

    def abandon(self) -> None:
        while self._idle:
            self._idle.pop().abandon()

    def __del__(self) -> None:
        for line in self._idle:
            line.connection.close()
