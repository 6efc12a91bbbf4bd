"""An engine without a store: each message carries a whole job."""

import os
import time
from collections.abc import Sequence

from taskferry.backend import Backend, Parcel
from taskferry.client.destination import Destination
from taskferry.model.job import Job
from taskferry.model.options import Plan
from taskferry.model.state import State
from taskferry.store.store import Store
from taskferry.wire.envelope import wrap_job
from taskferry.wire.seals import seal_job
from taskferry.worker.dispatcher import Dispatcher
from taskferry.worker.setup import Setup


def check_route(engine: Backend, store: Store | None, queue: str) -> None:
    """Raise unless the engine's worker would receive from this queue, and use this store."""
    engine.check_queue(queue)
    if isinstance(dispatcher := engine.dispatcher(), Dispatcher):
        dispatcher.check_store(store)


def random_ids(count: int) -> list[str]:
    """Ids for jobs that no database checks for collisions."""
    digits = os.urandom(16 * count).hex()
    return [digits[at : at + 32] for at in range(0, len(digits), 32)]


class EngineDestination(Destination):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        assert setup.engine is not None
        self._engine = setup.engine

    def check_queue(self, queue: str) -> None:
        check_route(self._engine, None, queue)

    def send(self, plan: Plan, body: bytes, connection: object) -> str:
        return self._send(plan, [os.urandom(16).hex()], [body], connection)[0]

    def send_many(
        self, plan: Plan, bodies: Sequence[bytes], connection: object
    ) -> tuple[str, Sequence[str]]:
        group, *ids = random_ids(len(bodies) + 1)
        return plan.group or group, self._send(plan, ids, bodies, connection) if ids else ids

    def _send(
        self, plan: Plan, ids: Sequence[str], bodies: Sequence[bytes], connection: object
    ) -> Sequence[str]:
        now = time.time()
        task, queue, policy, deadline = plan.task, plan.queue, plan.policy, plan.deadline(now)
        messages = [
            wrap_job(
                id,
                task,
                queue,
                seal_job(self.sealer, body, id, task, policy),
                policy,
                deadline,
                plan.label,
            )
            for id, body in zip(ids, bodies, strict=True)
        ]
        delay = plan.delay if plan.run_at is None else max(plan.run_at - now, 0.0)
        parcel = Parcel(
            ids, messages, task, queue, delay, plan.priority, plan.dedup_key, connection
        )
        return self._engine.send(parcel) or ids

    def job(self, id: str) -> Job | None:
        return self._engine.lookup(id)

    def cancel(self, id: str) -> State | None:
        return self._engine.cancel(id)
