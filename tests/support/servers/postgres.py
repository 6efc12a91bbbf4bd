"""PostgreSQL, and PgBouncer in front of it."""

import secrets
import signal
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from .base import HOST, Server, find_binary, listening


class PostgresServer(Server):
    """`durable=True` keeps the stock settings; otherwise nothing is synced to disk."""

    user = "taskferry"
    password = "pg-s3cret-pw"
    stop_signal = signal.SIGINT
    orphan_signal = "QUIT"
    refuses_root = True

    def __init__(self, *, durable=False):
        super().__init__()
        self.durable = durable
        versions = Path("/usr/lib/postgresql").glob("*/bin")
        newest_first = sorted(versions, key=lambda path: float(path.parent.name), reverse=True)
        self._bin = Path(find_binary("postgres", otherwise=newest_first)).resolve().parent
        self.url = self._url("postgres")

    def create_database(self):
        """Make an empty database and return its URL."""
        name = f"test_{secrets.token_hex(6)}"
        self._execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE IF EXISTS {urlsplit(url).path[1:]} WITH (FORCE)")

    def close(self):
        # A crash would leave shared memory behind.
        self.stop()
        super().close()

    def _url(self, database):
        return f"postgresql://{self.user}:{self.password}@{HOST}:{self.port}/{database}"

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(statement)

    def _prepare(self):
        super()._prepare()
        options = ["--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"]
        password = self._write("password", self.password)
        subprocess.run(
            [self._bin / "initdb", "data", "-U", self.user, f"--pwfile={password}", *options],
            cwd=self.directory,
            stdout=subprocess.DEVNULL,
            check=True,
            **self.account,
        )

    def _launch(self):
        settings = [f"--port={self.port}", f"--listen_addresses={HOST}"]
        settings += ["--unix_socket_directories="]
        if not self.durable:
            settings += ["--fsync=off", "--full_page_writes=off", "--max_connections=200"]
        self._spawn(self._bin / "postgres", "-D", "data", *settings)

    def _ready(self):
        probe = [self._bin / "pg_isready", "--quiet", "--dbname", self.url]
        return listening(self.port) and subprocess.run(probe).returncode == 0


class PgBouncer(Server):
    """Transaction pooling in front of the database at `database_url`."""

    refuses_root = True

    def __init__(self, database_url):
        super().__init__()
        self._binary = find_binary("pgbouncer", otherwise=["/usr/sbin"])
        self._target = target = urlsplit(database_url)
        login = f"{target.username}:{target.password}"
        self.url = f"postgresql://{login}@{HOST}:{self.port}{target.path}"

    def _launch(self):
        target = self._target
        users = self._write("users.txt", f'"{target.username}" "{target.password}"\n')
        lines = [
            "[databases]",
            f"{target.path[1:]} = host={target.hostname} port={target.port}",
            "[pgbouncer]",
            f"listen_addr = {HOST}",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = scram-sha-256",
            f"auth_file = {users}",
            "pool_mode = transaction",
        ]
        self._spawn(self._binary, self._write("pgbouncer.ini", "\n".join(lines) + "\n"))

    def stop(self):
        # It holds no data, and newer versions would wait for clients to leave.
        self.kill()
