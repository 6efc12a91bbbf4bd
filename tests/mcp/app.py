"""The application that the tests serve."""

from datetime import date
from decimal import Decimal

from taskferry import Taskferry, task

runtime = Taskferry.local("jobs.db", allowed_modules=[__name__])
inline = Taskferry.from_mapping({"backends": {"here": {"factory": "inline"}}})


@task(queue="sums")
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    print("adding", flush=True)
    return a + b


@task
def echo(value, queue=None):
    return value if queue is None else [value, queue]


@task(max_attempts=1)
def fail(message):
    raise ValueError(message)


@task
def notify(job):
    return job.state.value


@task
def owe(amount: Decimal, due: date, days: tuple[int, ...] = ()):
    return amount, due, days


def undeclared(*_):
    """Workers may run this, but an agent may not ask for it."""
