"""A producer and its real Dramatiq workers, on a broker of the test's own."""

import contextlib
import json
import os
import secrets
import signal
import sqlite3
import subprocess
import sys

import pytest
from taskferry import Taskferry
from taskferry.testing.conformance import QUEUES, TASKS, Conformance, Deployment, tasks
from taskferry.testing.conformance.harness import Log

from tests.support.docs import ROOT

# Idle Dramatiq workers otherwise look for messages, and for a signal to stop, once a second.
ALERT = {"dramatiq_worker_timeout": "50", "dramatiq_restart_delay": "100"}


def unique():
    return f"t{secrets.token_hex(4)}"


def with_options(url, **options):
    query = "&".join(f"{name}={value}" for name, value in options.items())
    return f"{url}{'&' if '?' in url else '?'}{query}"


class Rig(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.store = f"sqlite:///{folder}/jobs.db"
        self.log = Log(str(folder / "log"))
        self._output = folder / "worker.log"

    def runtime(self, url, *, keys=None, **backend):
        entry = {"factory": "dramatiq", "broker": url, **backend}
        return self.enter_context(Taskferry.from_mapping(_mapping(entry, keys)))

    def worker(self, url, *flags, store=None, keys=None, processes=1, threads=4, **actor):
        entry = {"factory": "dramatiq", "actor": "tests.dramatiq.app:execute", "store": store}
        settings = {"url": url, "mapping": _mapping(entry, keys), "actor": actor}
        size = ["--processes", str(processes), "--threads", str(threads)]
        return self.spawn(
            *("dramatiq", "tests.dramatiq.app", *size, *flags),
            DISPATCH_SETTINGS=json.dumps(settings),
        )

    def spawn(self, *command, **environment):
        """Run a module's command in the test's folder."""
        path = filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])
        with self._output.open("a") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", *command],
                cwd=self.folder,
                env=os.environ | ALERT | {"PYTHONPATH": os.pathsep.join(path)} | environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.callback(kill, process)
        return process

    def output(self):
        return self._output.read_text() if self._output.exists() else ""


def kill(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _mapping(entry, keys):
    allowed = [TASKS, "tests.dramatiq.tasks"]
    return {"backends": {"dq": entry}, "allowed_modules": allowed, **(keys or {})}


class DramatiqConformance(Conformance):
    """Subclasses give `place(request)`: a broker URL, and the queue options, of their own."""

    stored = False

    @staticmethod
    def store(request, rig):
        return rig.store, lambda: sqlite3.connect(rig.folder / "jobs.db", timeout=30)

    @pytest.fixture(scope="class")
    @classmethod
    def deployment(cls, request, tmp_path_factory):
        url, queues = cls.place(request)
        with Rig(tmp_path_factory.mktemp("dramatiq")) as rig:
            store, connect = cls.store(request, rig) if cls.stored else (None, None)
            runtime = rig.runtime(url, store=store, **queues)
            runtime.migrate()
            yield Deployment(
                runtime=runtime,
                start_worker=lambda: rig.worker(url, store=store, max_retries=3, **queues),
                connect=connect,
            )
            print(rig.output())

    def test_a_killed_workers_job_runs_again(self, stage, log):
        """Beside it runs a job that must never start twice."""
        once = log.beside("once")
        handle = stage.runtime.tasks.submit(tasks.hold, once.path, max_attempts=1)
        stage.until(once.events)
        super().test_a_killed_workers_job_runs_again(stage, log)
        stage.flush(log, 0)
        assert len(once.events(None)) == 1
        assert not self.stored or stage.finished(handle).status() == "failed"


REAL_QUEUES = {"queues": QUEUES}
