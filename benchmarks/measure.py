"""Run trials in fresh processes, on fresh storage."""

import json
import os
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.rows import Trial
from tests.support.servers import MissingBinary, MongoServer, PostgresServer, RedisServer

ROOT = Path(__file__).resolve().parent.parent
BROKERS = {"mongodb": MongoServer, "redis": RedisServer}


class TrialFailed(Exception):
    """A server would not start, or the trial ended in the output that the message quotes."""


class Bench(ExitStack):
    """Each trial gets a new folder, and a new broker or a new database on one PostgreSQL server."""

    @cached_property
    def _postgres(self) -> PostgresServer:
        return self.enter_context(PostgresServer(durable=True))

    @contextmanager
    def _serving(self, server: str | None) -> Iterator[str]:
        with ExitStack() as stack:
            try:
                if server == "postgres":
                    url = self._postgres.create_database()
                    stack.callback(self._postgres.drop_database, url)
                else:
                    url = stack.enter_context(BROKERS[server]()).url if server else ""
            except (MissingBinary, RuntimeError, subprocess.CalledProcessError) as error:
                raise TrialFailed(error) from None
            yield url

    def measure(self, trial: Trial, timeout: float) -> dict[str, Any]:
        contender = trial.contender
        with (
            TemporaryDirectory(prefix="taskferry-bench-") as folder,
            self._serving(contender.server) as url,
            Path(folder, "log").open("wb") as output,
        ):
            arguments = [contender.module, trial.load, str(trial.count), trial.probe]
            process = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.trial", *arguments],
                cwd=folder,
                env={
                    **os.environ,
                    "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
                    "PYTHONPATH": str(ROOT),
                    # Without cached bytecode, import time and memory would be the compiler's.
                    "PYTHONDONTWRITEBYTECODE": "",
                    "PYTHONPYCACHEPREFIX": str(ROOT / ".bytecode_cache"),
                    "BENCH_FOLDER": folder,
                    "BENCH_URL": url,
                    "BENCH_VARIANT": contender.variant,
                },
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            try:
                process.wait(timeout)
            except subprocess.TimeoutExpired:
                raise TrialFailed(f"It had not finished after {timeout:g} s.") from None
            finally:
                # Asked rather than killed, so that it stops its worker.
                process.terminate()
                process.wait()
            if process.returncode:
                lines = Path(output.name).read_text(errors="replace").splitlines()
                raise TrialFailed("\n".join(lines[-25:]))
            return json.loads(Path(folder, "figures.json").read_text())
