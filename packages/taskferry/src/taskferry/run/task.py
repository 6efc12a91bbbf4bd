"""The `@task` decorator."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, Unpack, overload

from taskferry.model.errors import InvalidOption, TaskNotFound
from taskferry.model.names import qualified_name
from taskferry.model.options import Options, check_options
from taskferry.run.target import Target

if TYPE_CHECKING:
    from taskferry.client.handle import Handle
    from taskferry.client.runtime import Runtime
    from taskferry.client.tasks import Tasks

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

# Every `@task` imported so far. Decorating a function is what allows workers to run it.
declared: dict[str, Target] = {}


class Task(Generic[P, R]):
    """A function that can also be submitted. Calling it just runs it."""

    # On the class too, which tells a task from a wrapper that has copied its attributes.
    __taskferry_name__ = ""

    def __init__(self, target: Target, options: Mapping[str, Any]) -> None:
        functools.update_wrapper(self, target.function, updated=())
        self.name = self.__taskferry_name__ = target.name
        self.target = target
        self.options = options

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.target.function(*args, **kwargs)
        return result

    def using(self, **options: Unpack[Options]) -> Task[P, R]:
        """The same task with other options."""
        return Task(self.target, check_options(options, self.options))

    @overload
    def submit(
        self: Task[P, Coroutine[Any, Any, T]],
        runtime: Runtime,
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Handle[T]: ...
    @overload
    def submit(self, runtime: Runtime, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]: ...
    def submit(self, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Handle[Any]:
        """Queue a job. Every keyword is the function's; options go to `using`."""
        return _tasks(runtime).submit(self, *args, kwargs=kwargs)

    @overload
    async def asubmit(
        self: Task[P, Coroutine[Any, Any, T]],
        runtime: Runtime,
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Handle[T]: ...
    @overload
    async def asubmit(
        self, runtime: Runtime, /, *args: P.args, **kwargs: P.kwargs
    ) -> Handle[R]: ...
    async def asubmit(self, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Handle[Any]:
        """`submit`, without blocking the event loop."""
        return await _tasks(runtime).asubmit(self, *args, kwargs=kwargs)

    def __reduce__(self) -> str:
        # Pickled by name, like the function it replaces, so that process pools can call it.
        return self.name.partition(":")[2]

    def __repr__(self) -> str:
        return f"<task {self.name}>"


def _tasks(runtime: Runtime) -> Tasks:
    try:
        return runtime.tasks
    except AttributeError:
        raise InvalidOption(
            f"submit() takes the runtime first, not a {type(runtime).__name__}: "
            "write a_task.submit(runtime, ...)."
        ) from None


def _check_reachable(target: Target) -> None:
    """Raise if the name alone would not lead a worker to the call that was meant."""
    scope = target.name.rpartition(":")[2].rpartition(".")[0]
    if scope.endswith("<locals>"):
        # Every function under such a decorator gets the same name, so one would run for another.
        for cell in getattr(target.function, "__closure__", None) or ():
            with contextlib.suppress(ValueError):  # The cell is empty.
                hidden = cell.cell_contents
                if inspect.isfunction(hidden) and hidden.__qualname__.isidentifier():
                    raise TaskNotFound(
                        f"{target.name} hides the name of {qualified_name(hidden)}, and workers "
                        "find tasks by name. Use functools.wraps in the decorator."
                    )
    elif scope and target.positional[:1] in (("self",), ("cls",)):
        raise TaskNotFound(
            f"{target.name} is a method, and a worker has no object to call it on. "
            "Use a function at the top level of a module, and pass it what it needs."
        )


@overload
def task(function: Callable[P, R], /) -> Task[P, R]: ...
@overload
def task(**options: Unpack[Options]) -> Callable[[Callable[P, R]], Task[P, R]]: ...
def task(function: Callable[..., Any] | None = None, /, **options: Unpack[Options]) -> Any:
    """Declare a function as a task, with default options for its jobs."""
    defaults = check_options(options, {})

    def declare(function: Callable[..., Any]) -> Task[..., Any]:
        if not getattr(function, "__name__", "").isidentifier():
            raise TaskNotFound(f"@task needs a function with a name, not {function!r}.")
        target = Target(qualified_name(function), function, defaults)
        _check_reachable(target)
        declared[target.name] = target
        return Task(target, defaults)

    return declare if function is None else declare(function)
