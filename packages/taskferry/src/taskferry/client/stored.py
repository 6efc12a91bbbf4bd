"""A backend with a store, alone or behind an engine."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from time import monotonic
from typing import Any, overload

from msgspec.structs import replace

from taskferry.client.destination import Destination
from taskferry.client.engine import check_route
from taskferry.client.outbox import Letter, Outbox
from taskferry.model import ids
from taskferry.model.errors import JobNotFound, TaskferryError
from taskferry.model.job import Contents, Job
from taskferry.model.options import Plan
from taskferry.model.state import UNFINISHED, State
from taskferry.run.runner import stored_arguments
from taskferry.store import changes, records
from taskferry.store.dialect import Session, Work
from taskferry.store.enqueue import StepRow, enqueue, enqueue_workflow
from taskferry.wire.seals import open_job, open_result
from taskferry.worker.setup import Setup

log = logging.getLogger("taskferry")

# Workers send tickets too, as soon as they hear of a job, so a producer need not keep up.
_TICKET_EVERY = 1.0
_TICKET_AFTER_FAILURE = 30.0


class IdRange(Sequence[str]):
    """The ids of a map or workflow, spelled out only as they are read."""

    def __init__(self, numbers: range) -> None:
        self.numbers = numbers

    def __len__(self) -> int:
        return len(self.numbers)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> "IdRange": ...
    def __getitem__(self, index: int | slice) -> "str | IdRange":
        if isinstance(index, slice):
            return IdRange(self.numbers[index])
        return ids.show(self.numbers[index])


def _numbers(texts: Sequence[str]) -> Sequence[int]:
    # No job has the id 0.
    return texts.numbers if isinstance(texts, IdRange) else [ids.parse(id) or 0 for id in texts]


class StoreDestination(Destination):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        assert setup.store is not None
        self.store = setup.store
        self._outbox = Outbox(self._write_letters)
        self._ticket_at: dict[str, float] = {}

    def check_queue(self, queue: str) -> None:
        if self.setup.engine:
            check_route(self.setup.engine, self.store, queue)

    def send(self, plan: Plan, body: bytes, connection: object) -> str:
        connection = self.store.joining(connection)
        # A key may have to wait for another transaction, which must hold up no other job.
        if connection is None and plan.dedup_key is None:
            return self._outbox.send(plan, body)
        return self._write_letters((Letter(plan, body),), connection)[0]

    async def asend(self, plan: Plan, body: bytes, connection: object) -> str:
        if self.store.joining(connection) is None and plan.dedup_key is None:
            return await self._outbox.asend(plan, body)
        return await super().asend(plan, body, connection)

    def _write_letters(self, letters: Sequence[Letter], connection: object = None) -> Sequence[str]:
        if len(letters) == 1:
            plan, body = letters[0].plan, letters[0].body
            own = self.store.transact(
                lambda db: enqueue(db, self.sealer, plan, (body,)), connection, not plan.dedup_key
            )
            written = [ids.show(own[0])]
        else:
            written = self.store.write(self._enqueue_each, letters)
        if self.setup.engine and connection is None:
            self._send_tickets({letter.plan.queue for letter in letters})
        return written

    def _enqueue_each(self, db: Session, letters: Sequence[Letter]) -> list[str]:
        alike = defaultdict(list)
        for index, letter in enumerate(letters):
            alike[letter.plan].append(index)
        written = [""] * len(letters)
        for plan, indexes in alike.items():
            bodies = [letters[index].body for index in indexes]
            for index, id in zip(indexes, enqueue(db, self.sealer, plan, bodies), strict=True):
                written[index] = ids.show(id)
        return written

    def send_many(
        self, plan: Plan, bodies: Sequence[bytes], connection: object
    ) -> tuple[str, Sequence[str]]:
        own = ids.take(0)
        if bodies:
            work = partial(enqueue, sealer=self.sealer, plan=plan, bodies=bodies, as_map=True)
            own = self._write_batch(work, connection, {plan.queue})
        return plan.group or ids.batch_id(ids.MAP, own), IdRange(own)

    def send_workflow(
        self, name: str, steps: Sequence[StepRow], connection: object
    ) -> tuple[str, Sequence[str]]:
        work = partial(enqueue_workflow, sealer=self.sealer, name=name, steps=steps)
        own = self._write_batch(work, connection, {step.plan.queue for step in steps})
        return ids.batch_id(ids.WORKFLOW, own), IdRange(own)

    def _write_batch(self, work: Work[range], connection: object, queues: set[str]) -> range:
        connection = self.store.joining(connection)
        own = self.store.transact(work, connection)
        if self.setup.engine and connection is None:
            self._send_tickets(queues)
        return own

    def _send_tickets(self, queues: Collection[str]) -> None:
        now = monotonic()
        if not (due := [queue for queue in queues if now >= self._ticket_at.get(queue, 0)]):
            return
        from taskferry.worker.ticketing import send_tickets

        assert self.setup.engine is not None
        rest = _TICKET_EVERY
        try:
            send_tickets(self.store, self.setup.engine, due)
        except TaskferryError as error:
            rest = _TICKET_AFTER_FAILURE
            log.warning("The job is stored and will run, but the engine is not yet told: %s", error)
        self._ticket_at.update(dict.fromkeys(due, monotonic() + rest))

    def job(self, id: str) -> Job | None:
        return next(iter(self.jobs(_numbers([id]))), None)

    def jobs(self, numbers: Sequence[int]) -> list[Job]:
        """The jobs that exist, in the order given."""
        found = self.store.read(records.jobs, numbers)
        return [
            replace(
                found[n],
                contents=Contents(partial(self._arguments, found[n]), partial(self._result, n)),
            )
            for n in numbers
            if n in found
        ]

    def _arguments(self, job: Job) -> tuple[list[Any], dict[str, Any]]:
        policy, payload, _ = self.sealed(job.id)
        body = open_job(self.sealer, payload, job.id, job.task, policy) if payload else b""
        return stored_arguments(self.sealer, body)

    def _result(self, number: int) -> Any:
        _, result = self.store.read(records.outcomes, [number]).get(number, ("", None))
        return open_result(self.sealer, result, number)

    def sealed(self, id: str) -> tuple[str, bytes, bytes | None]:
        """A job's policy, payload and result, as stored."""
        (number,) = _numbers([id])
        try:
            policy, payload = self.store.read(records.payloads, [number])[number]
            return policy, payload, self.store.read(records.outcomes, [number])[number][1]
        except KeyError:
            raise JobNotFound(f"Job {id} has been deleted.") from None

    def states(self, ids: Sequence[str]) -> list[State | None]:
        numbers = _numbers(ids)
        return list(map(self.store.read(records.states, numbers).get, numbers))

    def results(self, ids: Sequence[str]) -> list[Any]:
        numbers = _numbers(ids)
        found = self.store.read(records.outcomes, numbers)
        values = []
        for number in numbers:
            state, result = found.get(number, ("", None))
            if state != "succeeded":
                break
            values.append(open_result(self.sealer, result, number))
        return values

    def cancel(self, id: str) -> State | None:
        numbers = _numbers([id])

        def work(db: Session) -> State | None:
            changes.cancel(db, numbers, UNFINISHED)
            return records.states(db, numbers).get(numbers[0])

        return self.store.transact(work, self.store.joining())

    def cancel_many(self, ids: Sequence[str]) -> int:
        return self.store.write(changes.cancel, _numbers(ids), UNFINISHED)

    def graph(self, members: Sequence[str]) -> tuple[list[Job], list[tuple[str, str]]]:
        """These jobs, and the pairs of child and parent in which they are the child."""
        numbers = _numbers(members)
        pairs = self.store.read(records.parents, numbers, 2**31)
        return self.jobs(numbers), [(ids.show(child), ids.show(parent)) for child, parent in pairs]
