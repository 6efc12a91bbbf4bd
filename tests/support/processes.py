"""Watching processes."""

import psutil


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
