"""What `submit` and `schedule set` share: a task's name and flags become the task to submit."""

from typing import Any

from taskferry.cli.options import read_job_options
from taskferry.cli.parameters import Parameters
from taskferry.client.runtime import Runtime
from taskferry.model.errors import TaskNotFound, suggestion
from taskferry.model.names import loaded_module, task_name
from taskferry.run.task import Task


def prepare(
    runtime: Runtime, name: str, flags: dict[str, Any]
) -> tuple[Task[..., Any] | str, Parameters, dict[str, Any]]:
    """The task, its parameters, and the options still to be passed with it."""
    target = runtime.registry.peek(name := task_name(name))
    options = read_job_options(flags, target.defaults.get("retry") if target else None)
    if target is None:
        _refuse_typo(runtime, name)
        return name, Parameters(None), options
    # On the task, an option cannot be mistaken for a parameter of the same name.
    return Task(target, target.defaults).using(**options), Parameters(target), {}


def _refuse_typo(runtime: Runtime, name: str) -> None:
    """Only a worker can judge most names, but the app's own modules are in plain sight."""
    known = [target.name for target in runtime.registry.tasks()]
    path, _, attribute = name.partition(":")
    has_tasks = any(each.startswith(f"{path}:") for each in known)
    if has_tasks and not hasattr(loaded_module(path), attribute):
        raise TaskNotFound(f"There is no task {name!r}. {suggestion(name, known)}")
