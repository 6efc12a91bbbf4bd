"""django-q2's classes that gather a call, an iteration or a chain before running it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from taskferry import InvalidArguments

from taskferry_django import results
from taskferry_django.calls import Function
from taskferry_django.submitting import async_iter, async_task, start_chain

if TYPE_CHECKING:
    from django.db.models import QuerySet

    from taskferry_django.models import Task


class _Single:
    """Work with one result. `started` says whether `id` stands for the work as it is now."""

    id = ""
    started = False

    def result(self, wait: float = 0) -> Any:
        return results.result(self.id, wait) if self.started else None

    def fetch(self, wait: float = 0) -> "Task | None":
        return results.fetch(self.id, wait) if self.started else None


def _option(name: str) -> Any:
    def holder(task: "AsyncTask") -> Any:
        return task.kwargs.get("q_options", task.kwargs)

    def write(task: "AsyncTask", value: object) -> None:
        holder(task)[name] = value
        task.started = False

    return property(lambda task: holder(task).get(name, task.kwargs.get(name)), write)


class AsyncTask(_Single):
    """A call to `async_task`, which can be changed and run again."""

    broker = _option("broker")
    sync = _option("sync")
    save = _option("save")
    hook = _option("hook")
    group = _option("group")
    cached = _option("cached")

    def __init__(self, func: Function = "", /, *args: Any, **kwargs: Any) -> None:
        self.func, self.args, self.kwargs = func or kwargs.pop("func", ""), args, kwargs

    def run(self) -> str:
        self.id, self.started = async_task(self.func, *self.args, **self.kwargs), True
        return self.id

    def result_group(
        self, failures: bool = False, wait: float = 0, count: int | None = None
    ) -> list[Any] | None:
        if self.started and self.group:
            return results.result_group(self.group, failures, wait, count)
        return None

    def fetch_group(
        self, failures: bool = True, wait: float = 0, count: int | None = None
    ) -> "QuerySet[Task] | None":
        if self.started and self.group:
            return results.fetch_group(self.group, failures, wait, count)
        return None


class Iter(_Single):
    """A call to `async_iter`, built one item at a time."""

    def __init__(
        self,
        func: Function | None = None,
        args: Iterable[Any] | None = None,
        kwargs: dict[str, Any] | None = None,
        cached: bool = False,
        sync: bool | None = None,
        broker: str | None = None,
    ) -> None:
        self.func, self.args, self.kwargs = func, list(args or ()), kwargs or {}
        self.cached, self.sync, self.broker = cached, sync, broker

    def append(self, *args: Any) -> int:
        self.args.append(args)
        self.started = False
        return self.length()

    def run(self) -> str:
        if self.func is None:
            raise InvalidArguments("This Iter has no function. Set its func first.")
        given = {name: value for name in ("sync", "broker") if (value := getattr(self, name))}
        kwargs = dict(self.kwargs)
        if "q_options" in kwargs:
            given = {"q_options": given | kwargs["q_options"]}
        self.id, self.started = async_iter(self.func, self.args, **kwargs | given), True
        return self.id

    def length(self) -> int:
        return len(self.args)


class Chain:
    """A call to `async_chain`, built one link at a time."""

    def __init__(
        self,
        chain: Iterable[Any] | None = None,
        group: str | None = None,
        cached: bool = False,
        sync: bool | None = None,
        broker: str | None = None,
    ) -> None:
        self.chain, self.group = list(chain or ()), group or ""
        self.cached, self.sync, self.broker = cached, sync, broker
        self.started = False
        self._ids: list[str] = []

    def append(self, func: Function = "", /, *args: Any, **kwargs: Any) -> int:
        self.chain.append((func or kwargs.pop("func", ""), args, kwargs))
        if self.started:
            # As in django-q2, the group then holds only the next run.
            results.delete_group(self.group)
            self.started = False
        return self.length()

    def run(self) -> str:
        self.group, self._ids = start_chain(self.chain, self.group, self.sync, self.broker)
        self.started = True
        return self.group

    def result(self, wait: float = 0) -> list[Any] | None:
        return results.results_of(self.fetch(False, wait))

    def fetch(self, failures: bool = True, wait: float = 0) -> "QuerySet[Task] | None":
        if self.started:
            return results.fetch_among(self._finished(), failures, wait, len(self._ids))
        return None

    def current(self) -> int | None:
        """The index of the link that is to finish next."""
        return self._finished().count() if self.started else None

    def _finished(self) -> "QuerySet[Task]":
        from taskferry_django.models import Task

        # By id, since earlier runs may have had the same group.
        return Task.objects.filter(id__in=self._ids)

    def length(self) -> int:
        return len(self.chain)
