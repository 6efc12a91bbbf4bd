"""What `submit` and `schedule set` share: a task's name and flags become the task to submit."""

from collections.abc import Mapping
from typing import Any

from taskferry.cli.loading import module_path
from taskferry.cli.options import read_job_options
from taskferry.cli.output import note
from taskferry.cli.parameters import Call, Parameters
from taskferry.client.runtime import Runtime
from taskferry.model.errors import InvalidOption, TaskNotFound, suggestion
from taskferry.model.names import loaded_module, task_name
from taskferry.run.task import Task


def prepare(
    runtime: Runtime, name: str, flags: dict[str, Any]
) -> tuple[Task[..., Any] | str, Parameters, dict[str, Any]]:
    """The task, its parameters, and the options still to be passed with it."""
    target = runtime.registry.peek(name := full_name(runtime, name))
    options = read_job_options(flags, target.defaults.get("retry") if target else None)
    if target is None:
        _check_unseen(runtime, name)
        return name, Parameters(None), options
    # On the task, an option cannot be mistaken for a parameter of the same name.
    return Task(target, target.defaults).using(**options), Parameters(target), {}


def refuse_misplaced_name(flags: Mapping[str, Any], parameters: Parameters, call: Call) -> None:
    """`--name Alice` looks like an argument, and the task would run with its default instead."""
    if flags["job_name"] and parameters.target and "name" in parameters.named:
        given = {*parameters.target.positional[: len(call[0])], *call[1]}
        if "name" not in given:
            raise InvalidOption(
                "--name labels the job. Write -p name=VALUE for the task's parameter, or --label."
            )


def full_name(runtime: Runtime, given: str) -> str:
    """`module:name`, which `given` may also spell as `module.py:name`, or as a `@task`'s name."""
    path, colon, name = given.strip().rpartition(":")
    if colon:
        return task_name(f"{module_path(path)}:{name}")
    known = [target.name for target in runtime.registry.tasks()]
    found = [each for each in known if each.partition(":")[2] == name]
    if len(found) > 1:
        raise InvalidOption(f"{name!r} could mean {' or '.join(found)}. Give the whole name.")
    if known and not found and "." not in name:
        raise TaskNotFound(f"There is no @task {name!r:.200}. {suggestion(name, known)}")
    return found[0] if found else task_name(name)


def _check_unseen(runtime: Runtime, name: str) -> None:
    """Only a worker can judge most names, but the app's own modules are in plain sight."""
    known = [target.name for target in runtime.registry.tasks()]
    path, _, attribute = name.partition(":")
    has_tasks = any(each.startswith(f"{path}:") for each in known)
    if has_tasks and not hasattr(loaded_module(path), attribute):
        raise TaskNotFound(f"There is no task {name!r}. {suggestion(name, known)}")
    if known and not runtime.registry.allows(path):
        note(f"This app's workers could not run {name!r}. {suggestion(name, known)}")
