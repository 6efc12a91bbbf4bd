"""Following many jobs: a map, a workflow, or all that share a `group` name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

from typing_extensions import TypeVar

from taskferry.client.destination import Destination, off_loop
from taskferry.client.handle import Handle, Results
from taskferry.client.mermaid import flowchart
from taskferry.client.stored import StoreDestination
from taskferry.client.waiting import Wait
from taskferry.model.capability import Capability
from taskferry.model.durations import Duration
from taskferry.model.errors import InvalidOption
from taskferry.model.state import State

if TYPE_CHECKING:
    from taskferry.client.workflow import Step, Workflow

R = TypeVar("R", default=Any)
T = TypeVar("T")

_AT_ONCE = 2000


class Group(Sequence[Handle[R]]):
    """Handles in submission order. `runtime.group(group.id)` finds them from any process."""

    def __init__(
        self,
        id: str,
        ids: Sequence[str],
        destination: Destination,
        workflow: "Workflow | None" = None,
    ) -> None:
        self.id = id
        self._ids = ids
        self._destination = destination
        self._workflow = workflow

    def __len__(self) -> int:
        return len(self._ids)

    @overload
    def __getitem__(self, index: int) -> Handle[R]: ...
    @overload
    def __getitem__(self, index: slice) -> list[Handle[R]]: ...
    @overload
    def __getitem__(self, index: "Step[T]") -> Handle[T]: ...
    def __getitem__(self, index: "int | slice | Step[Any]") -> Handle[Any] | list[Handle[Any]]:
        if isinstance(index, slice):
            return [Handle(id, self._destination) for id in self._ids[index]]
        if not isinstance(index, int):
            if getattr(index, "workflow", self) is not self._workflow or index.index >= len(self):
                raise InvalidOption(f"{index!r} is not a step of the workflow behind this group.")
            index = index.index
        return Handle(self._ids[index], self._destination)

    def results(self, timeout: Duration | None = None) -> list[R]:
        """Wait for every result, in submission order. The first job without one raises."""
        results = Results(self._destination, self._ids)
        Wait(self._destination, results.gather, timeout, f"Group {self.id}").block()
        return results.values

    async def aresults(self, timeout: Duration | None = None) -> list[R]:
        results = Results(self._destination, self._ids)
        await Wait(self._destination, results.gather, timeout, f"Group {self.id}").suspend()
        return results.values

    def counts(self) -> Counter[State]:
        """How many of the jobs are in each state. Deleted ones are left out."""
        self._destination.require(Capability.STATE, "counts()")
        counts: Counter[State] = Counter()
        for part in self._parts():
            counts.update(filter(None, self._destination.states(part)))
        return counts

    def wait(self, timeout: Duration | None = None) -> Counter[State]:
        """Wait until every job has finished, in whatever way, and return the counts."""
        self._destination.require(Capability.STATE, "wait()")
        self._destination.expect(self._ids)
        parts = list(self._parts())[::-1]

        def is_over() -> bool:
            while parts and all(
                s is None or s.finished for s in self._destination.states(parts[-1])
            ):
                parts.pop()
            return not parts

        Wait(self._destination, is_over, timeout, f"Group {self.id}").block()
        return self.counts()

    def cancel(self) -> int:
        """Cancel the jobs that have not finished, and return how many those were."""
        self._destination.require(Capability.CANCEL, "cancel()")
        # From the end, so that a step is cancelled before its parent's end could skip it.
        return sum(map(self._destination.cancel_many, reversed(list(self._parts()))))

    async def acancel(self) -> int:
        return await off_loop(self.cancel)

    def mermaid(self) -> str:
        """The jobs, their states and their dependencies, as a Mermaid flowchart."""
        self._destination.require(Capability.WORKFLOW, "mermaid()")
        assert isinstance(self._destination, StoreDestination)
        nodes: dict[str, tuple[str, State | None]] = {}
        edges = []
        for part in self._parts():
            jobs, pairs = self._destination.graph(part)
            nodes |= {job.id: (job.label or job.task, job.state) for job in jobs}
            edges += pairs
        return flowchart(nodes, edges)

    def _parts(self) -> Iterator[Sequence[str]]:
        return (self._ids[at : at + _AT_ONCE] for at in range(0, len(self._ids), _AT_ONCE))

    def __repr__(self) -> str:
        return f"<Group {self.id} of {len(self)} jobs>"
