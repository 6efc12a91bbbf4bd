"""The `inline` backend: each job runs within its submit."""

import threading
import time
from collections.abc import Sequence
from contextvars import copy_context
from functools import partial
from types import CoroutineType

from taskferry.client.destination import Destination
from taskferry.client.engine import random_ids
from taskferry.model.capability import Capability
from taskferry.model.claim import Incident
from taskferry.model.durations import moment
from taskferry.model.failure import Failure
from taskferry.model.job import Attempt, Contents, Job, Outcome
from taskferry.model.options import Plan
from taskferry.model.policy import DEFAULT_ATTEMPTS, NO_POLICY, Policy
from taskferry.model.state import State
from taskferry.run.context import Site
from taskferry.run.middleware import announce
from taskferry.run.runner import complete_policy, failure_of, stored_arguments
from taskferry.wire.seals import open_result
from taskferry.worker.setup import Setup


class Inline:
    """The factory. It has no options."""

    capabilities = frozenset(
        {Capability.SUBMIT, Capability.RETRY, Capability.STATE, Capability.RESULT}
    )


class InlineDestination(Destination):
    """Values are still encoded and retries still wait, so tasks behave as they would anywhere."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._site = Site(setup.name, setup.capabilities)
        self._finished: dict[State, dict[str, Job]] = {state: {} for state in State}
        self._lock = threading.Lock()
        self._started = False

    def send(self, plan: Plan, body: bytes, connection: object) -> str:
        # Nobody else will ever see the name, so a bad one is the submit's error.
        self.setup.runner.registry.resolve(plan.task)
        if not self._started:
            self._started = True
            self.setup.runner.start()
        (id,) = random_ids(1)
        job = self._run(id, plan, body)
        with self._lock:
            self._prune()
            self._finished[job.state][id] = job
        return id

    def send_many(
        self, plan: Plan, bodies: Sequence[bytes], connection: object
    ) -> tuple[str, Sequence[str]]:
        return random_ids(1)[0], [self.send(plan, body, None) for body in bodies]

    def job(self, id: str) -> Job | None:
        return next((jobs[id] for jobs in self._finished.values() if id in jobs), None)

    def _prune(self) -> None:
        for state, age in self.setup.keep.items():
            jobs, cutoff = self._finished[state], moment(time.time() - age)
            while (oldest := next(iter(jobs.values()), None)) and (
                oldest.finished_at or cutoff
            ) <= cutoff:
                del jobs[oldest.id]

    def _run(self, id: str, plan: Plan, body: bytes) -> Job:
        created = time.time()
        attempts: list[Attempt] = []
        deadline, result = plan.deadline(created), None
        state = State.EXPIRED if deadline is not None and deadline <= created else None
        while state is None:
            number, started = len(attempts) + 1, moment(time.time())
            policy, result, failure = copy_context().run(self._attempt, id, plan, body, number)
            outcome = Outcome.FAILED if failure else Outcome.SUCCEEDED
            attempts.append(Attempt(number, outcome, None, started, moment(time.time()), failure))
            wait = policy.retry_in(failure, number, DEFAULT_ATTEMPTS) if failure else None
            if failure:
                incident = Incident(id, plan.task, plan.queue, number, outcome, failure, wait)
                announce(incident, self.setup.runner.middleware)
            if wait is None:
                state = State(outcome)
            else:
                time.sleep(wait)
        return Job(
            id=id,
            task=plan.task,
            queue=plan.queue,
            state=state,
            label=plan.label,
            created_at=moment(created),
            started_at=attempts[-1].started_at if attempts else None,
            finished_at=moment(time.time()),
            attempts=tuple(attempts),
            contents=Contents(
                partial(stored_arguments, self.sealer, body),
                partial(open_result, self.sealer, result, id),
            ),
        )

    def _attempt(
        self, id: str, plan: Plan, body: bytes, number: int
    ) -> tuple[Policy, bytes | None, Failure | None]:
        runner, policy, called = self.setup.runner, NO_POLICY, None
        try:
            target = runner.registry.resolve(plan.task)
            policy = complete_policy(plan.policy, target, self._site)
            job = called = runner.open(id, target, body, plan.queue, number, self._site)
            value = runner.call(job)
            if type(value) is CoroutineType:
                import asyncio
                from concurrent.futures import ThreadPoolExecutor

                # On a thread of its own, since this one may be running a loop already.
                with ThreadPoolExecutor(1) as thread:
                    value = thread.submit(asyncio.run, value).result()
            called = None
            return policy, runner.pack(job, value), None
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return policy, None, failure_of(error, called)
