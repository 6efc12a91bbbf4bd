"""The tasks and values that this package itself puts in jobs."""

from typing import Any

from taskferry import register_type, task


@task
def collate(parent_results: dict[str, Any]) -> list[Any]:
    """The last step of `async_iter`."""
    return list(parent_results.values())


@task
def run_django_task(path: str, backend: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Run a task of `django.tasks`. `backend` is kept for its `TaskResult`."""
    from taskferry_django.backend import run

    return run(path, args, kwargs)


@task
async def arun_django_task(path: str, backend: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    from taskferry_django.backend import arun

    return await arun(path, args, kwargs)


class IntendedDate:
    """A schedule's keyword argument that each run replaces with the time that it was due."""


register_type(
    IntendedDate, name="intended_date", encode=lambda _: None, decode=lambda _: IntendedDate()
)
