"""Run a trial in fresh processes, on fresh storage."""

import json
import os
import subprocess
import sys
import sysconfig
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.table import Trial
from tests.support.servers import MissingBinary, MongoServer, PostgresServer, RedisServer

ROOT = Path(__file__).resolve().parent.parent
FEWEST_JOBS = 3
SERVERS = {
    "mongodb": MongoServer,
    "postgres": partial(PostgresServer, durable=True),
    "redis": RedisServer,
}


class TrialFailed(Exception):
    """A server is missing, or the trial ended in the output that the message quotes."""


def job_count(trial: Trial, scale: float) -> int:
    return max(FEWEST_JOBS, round(trial.count * scale))


def measure(trial: Trial, scale: float) -> dict[str, float]:
    contender = trial.contender
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(prefix="taskferry-bench-"))
        try:
            url = stack.enter_context(SERVERS[contender.server]()).url if contender.server else ""
        except MissingBinary as error:
            raise TrialFailed(error) from None
        environment = {
            **os.environ,
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
            "PYTHONPATH": str(ROOT),
            "BENCH_FOLDER": folder,
            "BENCH_URL": url,
            "BENCH_VARIANT": contender.variant,
        }
        arguments = [contender.module, trial.load, str(job_count(trial, scale))]
        log = Path(folder, "log")
        with log.open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.trial", *arguments],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            process.wait()
        finally:
            # Asked rather than killed, so that it stops its worker.
            process.terminate()
            process.wait()
        if process.returncode:
            raise TrialFailed("\n".join(log.read_text(errors="replace").splitlines()[-25:]))
        figures: dict[str, float] = json.loads(Path(folder, "figures.json").read_text())
        return figures
