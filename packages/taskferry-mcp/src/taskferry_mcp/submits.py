"""The tools that add jobs. Only `@task` functions can be named, whatever else workers allow."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from taskferry import (
    Capability,
    InvalidOption,
    Limit,
    Retry,
    Runtime,
    Step,
    Task,
    TaskNotAllowed,
    Workflow,
)
from taskferry.cli import Parameters, full_name
from taskferry.model.errors import suggestion

from taskferry_mcp.replies import Reply

Duration = Annotated[float | str, Field(description="Seconds, or text such as '90s' or '2h'.")]
TaskName = Annotated[str, Field(description="A name from list_tasks.")]
Args = Annotated[list[Any] | None, Field(description="The task's positional arguments.")]
Kwargs = Annotated[dict[str, Any] | None, Field(description="The task's keyword arguments.")]

_REFERENCE = "$step"


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class RetryOptions(_Strict):
    """Exponential backoff. `on` and `unless` take the names of exception classes."""

    delay: Duration | None = None
    factor: float | None = None
    max_delay: Duration | None = None
    jitter: bool | None = None
    on: list[str] | None = None
    unless: list[str] | None = None


class LimitOptions(_Strict):
    """A cap shared by all jobs with this key."""

    key: str
    concurrency: int | None = None
    rate: str | None = Field(None, description="Such as '100/m'.")


class JobOptions(_Strict):
    """Each overrides the task's default."""

    backend: str | None = None
    queue: str | None = None
    priority: int | None = Field(None, description="Higher runs first.")
    delay: Duration | None = None
    run_at: str | None = Field(None, description="ISO 8601, with an offset.")
    expires: float | str | None = Field(None, description="A duration or moment to start by.")
    max_attempts: int | None = Field(None, description="Runs in all, the first included.")
    retry: RetryOptions | None = None
    timeout: Duration | None = None
    dedup_key: str | None = Field(None, description="Reuse an unstarted job with this key.")
    limit: LimitOptions | None = None
    group: str | None = None
    label: str | None = None
    hook: str | None = Field(None, description="A task to call with the finished job.")


class WorkflowStep(_Strict):
    """One job of a workflow."""

    id: str = Field(max_length=64, description="What later steps call this one.")
    task: TaskName
    args: Args = None
    kwargs: Kwargs = None
    depends_on: list[str] = Field([], description="Earlier steps that must succeed first.")
    options: JobOptions | None = None


class Submits:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def submit_job(
        self,
        task: TaskName,
        args: Args = None,
        kwargs: Kwargs = None,
        options: JobOptions | None = None,
    ) -> Reply:
        """Queue one job, and return its id. A worker runs it; get_result can wait for that."""
        prepared = self._prepare(task, options)
        values, keywords = _call(prepared, args, kwargs, {})
        handle = self._runtime.tasks.submit(prepared, *values, kwargs=keywords)
        reply = {"id": handle.id, "task": prepared.name}
        if not handle.supports(Capability.STATE):
            reply["note"] = "Its backend lacks the STATE capability, so it cannot be followed."
        return reply

    def submit_workflow(
        self, name: str, steps: Annotated[list[WorkflowStep], Field(max_length=200)]
    ) -> Reply:
        """Queue jobs that depend on one another, all of them or none. get_group follows them.

        List each step after those it needs. Anywhere in its arguments, {"$step": "ID"} stands
        for that step's result, and makes it a dependency.
        """
        workflow = Workflow(name)
        added: dict[str, Step[Any]] = {}
        for step in steps:
            if step.id in added:
                raise InvalidOption(f"Two steps have the id {step.id!r}. Give each its own.")
            prepared = self._prepare(step.task, step.options)
            values, keywords = _call(prepared, step.args, step.kwargs, added)
            added[step.id] = workflow.add_task(
                prepared,
                *values,
                kwargs=keywords,
                depends_on=[_earlier(id, added) for id in step.depends_on],
            )
        group = workflow.submit_all(self._runtime)
        return {"group": group.id, "jobs": {id: group[step].id for id, step in added.items()}}

    def _prepare(self, name: str, options: JobOptions | None) -> Task[..., Any]:
        given = options.model_dump(exclude_none=True) if options else {}
        for key, build in (("retry", Retry), ("limit", Limit)):
            if key in given:
                given[key] = build(**given[key])
        if "hook" in given:
            given["hook"] = self._declared(given["hook"])
        return self._declared(name).using(**given)

    def _declared(self, name: str) -> Task[..., Any]:
        targets = {target.name: target for target in self._runtime.registry.tasks()}
        target = targets.get(full_name(self._runtime, name)) if targets else None
        if target is None:
            remedy = suggestion(name, targets) if targets else "Start the server with --app."
            raise TaskNotAllowed(
                f"{name!r:.200} is not one of the application's @task functions, "
                f"and only those can be submitted here. {remedy}"
            )
        return Task(target, target.defaults)


def _call(
    task: Task[..., Any], args: Args, kwargs: Kwargs, added: Mapping[str, Step[Any]]
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments, as the types that the task declares."""
    parameters = Parameters(task.target)

    def read(key: str | int, value: Any) -> Any:
        # A step's result has no type to check until it has run.
        linked = _linked(value, added)
        return parameters.read_value(key, value) if linked == value else linked

    return (
        [read(at, value) for at, value in enumerate(args or ())],
        {name: read(name, value) for name, value in (kwargs or {}).items()},
    )


def _earlier(id: object, added: Mapping[str, Step[Any]]) -> Step[Any]:
    if not isinstance(id, str) or id not in added:
        raise InvalidOption(
            f"{id!r:.80} is not the id of an earlier step. List each step after those it needs."
        )
    return added[id]


def _linked(value: Any, added: Mapping[str, Step[Any]]) -> Any:
    """The value, with steps in place of references to them."""
    if isinstance(value, list):
        return [_linked(each, added) for each in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {_REFERENCE}:
        return _earlier(value[_REFERENCE], added)
    return {key: _linked(each, added) for key, each in value.items()}
