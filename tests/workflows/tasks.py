import os
import time
from dataclasses import dataclass

from taskferry import Retry, current_job, task
from taskferry.testing.conformance.tasks import note


@dataclass
class Box:
    value: object


def echo(value=None):
    return value


def double(number):
    return number * 2


def gather(parent_results):
    return parent_results


def total(parent_results):
    return sum(parent_results.values())


@task(max_attempts=2, retry=Retry(delay=0))
def unless_exists(path, value=None):
    if os.path.exists(path):
        raise OSError("out of order")
    return value


def describe(job):
    return job.id, job.state.value, job.result, job.error and job.error.message


def in_reverse(number, log, last):
    """Finish only once the job with the next number has."""
    while number < last and not os.path.exists(f"{log}.{number + 1}"):
        time.sleep(0.002)
    note(f"{log}.{number}")
    return number


def node(log, name, stumbles, parent_results):
    """Fail while a file has this node's name, and also in its first `stumbles` attempts."""
    note(log, name=name)
    if os.path.exists(f"{log}.{name}") or current_job().attempt <= stumbles:
        raise OSError("out of order")
    note(log, "end", name=name)
    return checksum(name, parent_results.values())


def checksum(name, inputs):
    return hash((name, *inputs))
