"""One message from an engine: opening its job, and judging how the run ended."""

import time
from collections.abc import Callable, Sequence

from msgspec import Struct

from taskferry.model.claim import Incident
from taskferry.model.errors import ConfigError, JobExpired
from taskferry.model.failure import Failure
from taskferry.model.job import Outcome
from taskferry.model.policy import MAX_LOSSES, NO_POLICY, Policy
from taskferry.model.state import State
from taskferry.run.context import RunningJob, Site
from taskferry.run.middleware import Middleware, announce
from taskferry.run.runner import Runner, complete_policy, failure_of
from taskferry.wire.envelope import Envelope
from taskferry.wire.sealer import Sealer
from taskferry.wire.seals import open_job


class Verdict(Struct, frozen=True):
    """What the engine should do with a message.

    `SUCCEEDED`: acknowledge it. `SCHEDULED`: deliver it again after `retry_in` seconds, as the
    next attempt. `FAILED`, `EXPIRED` or `CANCELLED`: never deliver it again.
    """

    state: State
    retry_in: float = 0.0
    failure: Failure | None = None


_DONE = Verdict(State.SUCCEEDED)


class _Lost(Exception):
    """The job has lost as many workers as it may."""


class _NotOurs(Exception):
    """The engine has taken the message back."""


class Delivery(Struct):
    """What the engine said of a message, then what opening it has shown so far."""

    attempt: int
    losses: int
    default_attempts: int
    id: str | None
    cancelled: Callable[[], bool] | None
    forget: Callable[[], bool] | None = None
    task: str = "?"
    queue: str = "?"
    policy: Policy = NO_POLICY
    job: RunningJob | None = None

    def open(self, envelope: Envelope, runner: Runner, site: Site) -> RunningJob:
        """The job, unless it must not run."""
        self.id, self.task, self.queue = self.id or envelope.id, envelope.task, envelope.queue
        body = message_body(runner.sealer, envelope)
        run = self.attempt + self.losses
        if envelope.expires_at and run == 1 and time.time() >= envelope.expires_at:
            raise JobExpired(f"Job {self.id} did not start before its deadline.")
        target = runner.registry.resolve(envelope.task)
        self.policy = complete_policy(envelope.policy, target, site)
        if self.losses and (
            self.losses >= MAX_LOSSES or self.policy.runs_once(self.default_attempts)
        ):
            raise _Lost
        job = runner.open(self.id, target, body, envelope.queue, run, site)
        if self.forget and self.policy.runs_once(self.default_attempts) and not self.forget():
            raise _NotOurs
        job.stop_probe, self.job = self.cancelled, job
        return job

    def judge(self, error: BaseException | None, middleware: Sequence[Middleware]) -> Verdict:
        """Decide what follows the run, and announce it if it failed."""
        if self.job is not None and self.job.stop_noticed:
            return Verdict(State.CANCELLED)
        if error is None or isinstance(error, _NotOurs):
            return _DONE
        failure = failure_of(error, self.job)
        state, outcome, wait = State.FAILED, Outcome.FAILED, None
        run = self.attempt + self.losses
        if isinstance(error, _Lost):
            failure = Failure.lost(f"{self.losses} of the job's runs ended with their process")
            outcome, run = Outcome.LOST, run - 1
        elif self.job is None and isinstance(error, JobExpired | ConfigError):
            state = State.EXPIRED if isinstance(error, JobExpired) else State.FAILED
            failure = Failure(failure.type, failure.message, permanent=True)
        else:
            wait = self.policy.retry_in(failure, self.attempt, self.default_attempts)
        about = self.id or "?", self.task, self.queue, run
        announce(Incident(*about, outcome, failure, wait), middleware)
        if wait is None:
            return Verdict(state, 0.0, failure)
        return Verdict(State.SCHEDULED, wait, failure)


def message_body(sealer: Sealer, envelope: Envelope) -> bytes:
    """The job's packed arguments, once its signature has been checked."""
    return open_job(sealer, envelope.payload, envelope.id, envelope.task, envelope.policy)
