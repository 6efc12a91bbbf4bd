"""Submitting jobs."""

from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar, Unpack, overload

from taskferry.client.destination import aside
from taskferry.client.group import Group
from taskferry.client.handle import Handle
from taskferry.client.orders import Desk, Order
from taskferry.model.errors import InvalidArguments, InvalidOption
from taskferry.model.options import Options
from taskferry.run.middleware import Submission, nested
from taskferry.run.runner import Runner

R = TypeVar("R")
Kwargs = Mapping[str, Any] | None


class Tasks:
    """`runtime.tasks`. A task is a `@task`, a function, or "module:name".

    Every keyword is a job option. The task's own keywords go in `kwargs`.
    """

    def __init__(self, desk: Desk, runner: Runner) -> None:
        self.desk = desk
        self._sealer = runner.sealer
        self._middleware = runner.middleware

    @overload
    def submit(
        self,
        task: Callable[..., Coroutine[Any, Any, R]],
        /,
        *args: Any,
        kwargs: Kwargs = None,
        **options: Unpack[Options],
    ) -> Handle[R]: ...
    @overload
    def submit(
        self,
        task: Callable[..., R],
        /,
        *args: Any,
        kwargs: Kwargs = None,
        **options: Unpack[Options],
    ) -> Handle[R]: ...
    @overload
    def submit(
        self, task: str, /, *args: Any, kwargs: Kwargs = None, **options: Unpack[Options]
    ) -> Handle[Any]: ...
    def submit(
        self, task: object, /, *args: Any, kwargs: Kwargs = None, **options: Any
    ) -> Handle[Any]:
        """Queue one job. Once this returns, the backend has it."""
        order = self.desk.order(task, len(args), kwargs, options)
        if not self._middleware:
            return self._submit(order, args, kwargs, None)
        with self.wrapped(order, order.plan.task, 1) as submission:
            handle = self._submit(order, args, kwargs, submission.headers)
            submission.ids = [handle.id]
        return handle

    def _submit(
        self, order: Order, args: Sequence[Any], kwargs: Kwargs, headers: Mapping[str, str] | None
    ) -> Handle[Any]:
        body = self._sealer.pack_call(args, kwargs, headers, order.names)
        return Handle(order.destination.send(order.plan, body, order.connection), order.destination)

    @overload
    async def asubmit(
        self,
        task: Callable[..., Coroutine[Any, Any, R]],
        /,
        *args: Any,
        kwargs: Kwargs = None,
        **options: Unpack[Options],
    ) -> Handle[R]: ...
    @overload
    async def asubmit(
        self,
        task: Callable[..., R],
        /,
        *args: Any,
        kwargs: Kwargs = None,
        **options: Unpack[Options],
    ) -> Handle[R]: ...
    @overload
    async def asubmit(
        self, task: str, /, *args: Any, kwargs: Kwargs = None, **options: Unpack[Options]
    ) -> Handle[Any]: ...
    async def asubmit(
        self, task: object, /, *args: Any, kwargs: Kwargs = None, **options: Any
    ) -> Handle[Any]:
        """`submit`, without blocking the event loop."""
        order = self.desk.order(task, len(args), kwargs, options)
        with self.wrapped(order, order.plan.task, 1) as submission:
            body = self._sealer.pack_call(args, kwargs, submission.headers, order.names)
            submission.ids = [await order.destination.asend(order.plan, body, order.connection)]
        return Handle(submission.ids[0], order.destination)

    @overload
    def map(
        self,
        task: Callable[..., Coroutine[Any, Any, R]],
        items: Iterable[Any],
        /,
        kwargs: Kwargs = None,
        **options: Unpack[Options],
    ) -> Group[R]: ...
    @overload
    def map(
        self,
        task: Callable[..., R],
        items: Iterable[Any],
        /,
        kwargs: Kwargs = None,
        **options: Unpack[Options],
    ) -> Group[R]: ...
    @overload
    def map(
        self, task: str, items: Iterable[Any], /, kwargs: Kwargs = None, **options: Unpack[Options]
    ) -> Group[Any]: ...
    def map(
        self, task: object, items: Iterable[Any], /, kwargs: Kwargs = None, **options: Any
    ) -> Group[Any]:
        """Queue one job per item, in bulk. A store takes all of them or none."""
        return self._map(self.desk.order(task, 1, kwargs, options), items, kwargs)

    @overload
    async def amap(
        self,
        task: Callable[..., Coroutine[Any, Any, R]],
        items: Iterable[Any],
        /,
        kwargs: Kwargs = None,
        **options: Unpack[Options],
    ) -> Group[R]: ...
    @overload
    async def amap(
        self,
        task: Callable[..., R],
        items: Iterable[Any],
        /,
        kwargs: Kwargs = None,
        **options: Unpack[Options],
    ) -> Group[R]: ...
    @overload
    async def amap(
        self, task: str, items: Iterable[Any], /, kwargs: Kwargs = None, **options: Unpack[Options]
    ) -> Group[Any]: ...
    async def amap(
        self, task: object, items: Iterable[Any], /, kwargs: Kwargs = None, **options: Any
    ) -> Group[Any]:
        """`map`, without blocking the event loop."""
        order = self.desk.order(task, 1, kwargs, options)
        return await aside(order.connection, partial(self._map, order, items, kwargs))

    def _map(self, order: Order, items: Iterable[Any], kwargs: Kwargs) -> Group[Any]:
        if isinstance(items, str | bytes) or not isinstance(items, Iterable):
            raise InvalidArguments(
                f"map() takes a collection of items, not a single {type(items).__name__}."
            )
        listed = list(items)
        return self._bulk(
            order, len(listed), lambda headers: self._sealer.pack_each(listed, kwargs, headers)
        )

    def submit_many(
        self,
        task: Callable[..., Any] | str,
        calls: Iterable[tuple[Sequence[Any], Kwargs]],
        /,
        **options: Unpack[Options],
    ) -> Group[Any]:
        """`map` for any arguments: one job per pair of `args` and `kwargs`."""
        listed = list(calls)
        if not listed:
            raise InvalidOption("submit_many() was given no calls.")
        for number, call in enumerate(listed):
            match call:
                case (tuple() | list(), _):
                    continue
            raise InvalidArguments(
                f"Call {number} must be a pair of args and kwargs, such as ((1, 2), {{'x': 3}})."
            )
        orders = [self.desk.order(task, len(args), kwargs, options) for args, kwargs in listed]
        pack, names = self._sealer.pack_call, orders[0].names
        return self._bulk(
            orders[0], len(listed), lambda headers: [pack(*call, headers, names) for call in listed]
        )

    def _bulk(
        self, order: Order, count: int, pack: Callable[[Mapping[str, str]], Sequence[bytes]]
    ) -> Group[Any]:
        order.refuse_dedup("jobs submitted in bulk")
        destination = order.destination
        with self.wrapped(order, order.plan.task, count) as submission:
            bodies = pack(submission.headers)
            id, submission.ids = destination.send_many(order.plan, bodies, order.connection)
        return Group(id, submission.ids, destination)

    @contextmanager
    def wrapped(self, order: Order, name: str, count: int) -> Iterator[Submission]:
        """Run a submit inside the middleware."""
        submission = Submission(name, order.plan.queue, order.destination.name, count)
        failure = None
        with nested(self._middleware, lambda each: each.around_submit(submission)):
            try:
                yield submission
            except BaseException as error:
                failure = error
                raise
        # Middleware may not swallow the error: the caller would believe that the job exists.
        if failure is not None:
            raise failure
