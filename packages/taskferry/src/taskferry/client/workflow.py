"""Graphs of jobs that are submitted together."""

import contextlib
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Unpack, overload

from typing_extensions import TypeVar

from taskferry.client.destination import aside
from taskferry.client.group import Group
from taskferry.client.mermaid import flowchart
from taskferry.client.stored import StoreDestination
from taskferry.client.tasks import Kwargs
from taskferry.model import text
from taskferry.model.capability import Capability
from taskferry.model.errors import EncodeError, InvalidOption
from taskferry.model.names import task_name
from taskferry.model.options import Options, check_options
from taskferry.store.enqueue import StepRow
from taskferry.wire.sealer import Sealer

if TYPE_CHECKING:
    from taskferry.client.runtime import Runtime

R = TypeVar("R", default=Any, covariant=True)
T = TypeVar("T")

# While a step's arguments are encoded: the step, its parents so far by position, and those of them
# that were met among the arguments.
_packing: ContextVar[tuple["Step[Any]", dict[int, int], set[int]]] = ContextVar("packing")


class Step(Generic[R]):
    """A job to be. Pass it to a later step, as a dependency or in place of its result."""

    def __init__(
        self,
        workflow: "Workflow",
        task: object,
        args: Sequence[Any],
        kwargs: Kwargs,
        options: Mapping[str, Any],
        parents: list[int],
    ) -> None:
        self.workflow = workflow
        self.index = len(workflow.steps)
        self._task = task
        self._args = args
        self._kwargs = kwargs
        self._options = options
        self._parents = parents

    def __taskferry_parent__(self) -> int:
        if (packing := _packing.get(None)) is None:
            raise EncodeError(f"{self!r} can be an argument only of a later step in its workflow.")
        child, parents, used = packing
        child.workflow._check_parent(self, child.index)
        used.add(self.index)
        return parents.setdefault(self.index, len(parents))

    def _pack(
        self, sealer: Sealer, headers: Mapping[str, str], names: Sequence[str]
    ) -> tuple[bytes, list[int], bool]:
        """The encoded call, all the step's parents, and whether any is an argument."""
        parents = {parent: position for position, parent in enumerate(self._parents)}
        used: set[int] = set()
        token = _packing.set((self, parents, used))
        try:
            return (
                sealer.pack_call(self._args, self._kwargs, headers, names),
                list(parents),
                bool(used),
            )
        finally:
            _packing.reset(token)

    def __repr__(self) -> str:
        return f"<step {self.index + 1} ({task_name(self._task)}) of {self.workflow.name!r}>"


Parents = Iterable[Step[Any]] | Step[Any]


class Workflow:
    """Steps that run once their parents have succeeded. It can be submitted any number of times.

    A task with a `parent_results` parameter gets `{parent job id: result}` in `depends_on` order.
    """

    def __init__(self, name: str) -> None:
        self.name = text.name(name, "A workflow's name")
        self.steps: list[Step[Any]] = []

    @classmethod
    def chain(
        cls,
        *tasks: Callable[..., Any] | str,
        args: Sequence[Any] = (),
        kwargs: Kwargs = None,
        name: str = "chain",
    ) -> "Workflow":
        """Each task gets the result of the one before. `args` and `kwargs` go to the first."""
        workflow = cls(name)
        for task in tasks:
            args, kwargs = (workflow.add_task(task, *args, kwargs=kwargs),), None
        return workflow

    @overload
    def add_task(
        self,
        task: Callable[..., Coroutine[Any, Any, T]],
        /,
        *args: Any,
        kwargs: Kwargs = None,
        depends_on: Parents = (),
        **options: Unpack[Options],
    ) -> Step[T]: ...
    @overload
    def add_task(
        self,
        task: Callable[..., T],
        /,
        *args: Any,
        kwargs: Kwargs = None,
        depends_on: Parents = (),
        **options: Unpack[Options],
    ) -> Step[T]: ...
    @overload
    def add_task(
        self,
        task: str,
        /,
        *args: Any,
        kwargs: Kwargs = None,
        depends_on: Parents = (),
        **options: Unpack[Options],
    ) -> Step[Any]: ...
    def add_task(
        self,
        task: object,
        /,
        *args: Any,
        kwargs: Kwargs = None,
        depends_on: Parents = (),
        **options: Any,
    ) -> Step[Any]:
        """Add a step. Steps among its arguments are dependencies, and arrive as their results."""
        task_name(task)
        if "connection" in check_options(options, {}):
            raise InvalidOption("connection= covers a whole workflow. Give it to submit_all().")
        parents = [depends_on] if not isinstance(depends_on, Iterable) else depends_on
        indexes = [self._check_parent(parent, len(self.steps)) for parent in parents]
        kwargs = dict(kwargs) if isinstance(kwargs, Mapping) else kwargs
        step: Step[Any] = Step(self, task, args, kwargs, options, list(dict.fromkeys(indexes)))
        self.steps.append(step)
        return step

    def _check_parent(self, parent: object, child: int) -> int:
        if not isinstance(parent, Step) or parent.workflow is not self or parent.index >= child:
            raise InvalidOption(
                f"A step of workflow {self.name!r} can depend only on earlier steps of the same "
                f"workflow, as returned by add_task, and {parent!r:.200} is not one."
            )
        return parent.index

    def submit_all(self, runtime: "Runtime", *, connection: object = None) -> Group[Any]:
        """Submit every step, or none. `group[step]` is that step's handle."""
        tasks = runtime.tasks
        if not self.steps:
            raise InvalidOption(f"Workflow {self.name!r} has no steps. Add some with add_task().")
        orders = [
            tasks.desk.order(step._task, len(step._args), step._kwargs, step._options)
            for step in self.steps
        ]
        destination = orders[0].destination
        for order in orders:
            order.destination.require(Capability.WORKFLOW, "a workflow")
            order.refuse_dedup("a workflow's step")
            if order.destination is not destination or order.connection is not None:
                raise InvalidOption(
                    f"The steps of workflow {self.name!r} must share one backend and connection, "
                    f"but {order.plan.task} has its own."
                )
        assert isinstance(destination, StoreDestination)
        with tasks.wrapped(orders[0], self.name, len(orders)) as submission:
            rows = []
            for step, order in zip(self.steps, orders, strict=True):
                body, parents, used = step._pack(
                    destination.sealer, submission.headers, order.names
                )
                wants_all = order.target is None or order.target.takes_parent_results
                rows.append(StepRow(order.plan, body, parents, used or wants_all))
            id, submission.ids = destination.send_workflow(self.name, rows, connection)
        return Group(id, submission.ids, destination, self)

    async def asubmit_all(self, runtime: "Runtime", *, connection: object = None) -> Group[Any]:
        """`submit_all`, without blocking the event loop."""
        return await aside(connection, partial(self.submit_all, runtime, connection=connection))

    def mermaid(self) -> str:
        """The graph as a Mermaid flowchart. `Group.mermaid` draws a submitted one, with states."""
        nodes, edges, sealer = {}, [], Sealer()
        for step in self.steps:
            parents = step._parents
            with contextlib.suppress(EncodeError):
                parents = step._pack(sealer, {}, ())[1]
            nodes[step.index] = step._options.get("label") or task_name(step._task), None
            edges += [(step.index, parent) for parent in parents]
        return flowchart(nodes, edges)
