"""Starting and watching processes."""

import contextlib
import subprocess
import sys

import psutil
from taskferry import system

from tests.support.docs import ROOT
from tests.support.waiting import until


def worker_command(db, allowed, options):
    """The real worker command, on a SQLite path or a database URL."""
    allow = [f"--allow={module}" for module in allowed]
    return [sys.executable, "-m", "taskferry", f"--db={db}", *allow, "worker", *options.split()]


def kill(worker):
    """End a process that leads its own group, and all that it started."""
    if worker.returncode is None:
        system.kill_process_group(worker.pid)
        worker.wait()


@contextlib.contextmanager
def starter():
    """Gives a function that starts a command, and kills what is left of each afterwards."""
    with contextlib.ExitStack() as started:

        def start(command, **popen):
            process = subprocess.Popen(command, cwd=ROOT, start_new_session=True, **popen)
            started.callback(kill, process)
            return process

        yield start


def freeze(pid):
    """Suspend a process, and wait for it: its threads run on for a moment after the signal."""

    def is_stopped(thread):
        return is_gone(thread.id) or psutil.Process(thread.id).status() == psutil.STATUS_STOPPED

    process = psutil.Process(pid)
    process.suspend()
    until(lambda: all(map(is_stopped, process.threads())))


def is_gone(pid):
    """Whether the process has ended, even if nobody has collected it yet."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def children_of(worker):
    """The processes in which a worker runs jobs."""
    found = []
    for child in psutil.Process(worker.pid).children():
        try:
            if "--multiprocessing-fork" in child.cmdline():
                found.append(child.pid)
        except psutil.Error:
            continue
    return found
