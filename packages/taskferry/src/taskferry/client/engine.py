"""An engine without a store: each message carries a whole job."""

import os
import time
from collections.abc import Sequence

from msgspec.structs import replace

from taskferry.backend import Backend, Parcel
from taskferry.client.destination import Destination
from taskferry.model.capability import Capability
from taskferry.model.durations import moment
from taskferry.model.errors import DecodeError
from taskferry.model.job import Contents, Job
from taskferry.model.options import Plan
from taskferry.model.policy import readable_policy
from taskferry.model.state import State
from taskferry.run.runner import stored_arguments
from taskferry.store.store import Store
from taskferry.wire.envelope import Envelope, unwrap, wrap_job
from taskferry.wire.seals import seal_job
from taskferry.worker.delivery import message_body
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
            ids, messages, task, queue, delay, plan.priority, plan.dedup_key, connection, deadline
        )
        return self._engine.send(parcel) or ids

    def job(self, id: str) -> Job | None:
        job = self._engine.lookup(id)
        body: object = job and job.contents
        if job is None or not isinstance(body, str):
            return job
        try:
            message = unwrap(body)
        except DecodeError:
            message = None
        if not isinstance(message, Envelope):
            return replace(job, contents=None)
        return replace(
            job,
            label=message.label,
            expires_at=moment(message.expires_at),
            max_attempts=readable_policy(message.policy).max_attempts,
            contents=Contents(
                lambda: stored_arguments(self.sealer, message_body(self.sealer, message)),
                lambda: self.require(Capability.RESULT, "reading results"),
            ),
        )

    def cancel(self, id: str) -> State | None:
        return self._engine.cancel(id)
