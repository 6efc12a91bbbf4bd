"""What `submit` and `schedule set` share: a task's name and flags become the task to submit."""

from typing import Any

from taskferry.cli.options import read_job_options
from taskferry.cli.parameters import Parameters
from taskferry.client.runtime import Runtime
from taskferry.model.names import task_name
from taskferry.run.task import Task


def prepare(
    runtime: Runtime, name: str, flags: dict[str, Any]
) -> tuple[Task[..., Any] | str, Parameters, dict[str, Any]]:
    """The task, its parameters, and the options still to be passed with it."""
    target = runtime.registry.peek(task_name(name))
    options = read_job_options(flags, target.defaults.get("retry") if target else None)
    if target is None:
        return name, Parameters(None), options
    # On the task, an option cannot be mistaken for a parameter of the same name.
    return Task(target, target.defaults).using(**options), Parameters(target), {}
