"""The one place where a sealed job becomes a call, and its value a sealed result."""

from collections.abc import Awaitable, Sequence
from functools import lru_cache, partial
from types import CoroutineType
from typing import Any

import msgspec

from taskferry.model import ids
from taskferry.model.capability import unsupported
from taskferry.model.claim import Amendment, Claim, Link, Subject
from taskferry.model.errors import (
    BadJob,
    BadSignature,
    DecodeError,
    InvalidArguments,
    UnsupportedCapability,
)
from taskferry.model.failure import Failure
from taskferry.model.job import Contents, Job
from taskferry.model.options import NEEDS
from taskferry.model.policy import Policy, parse_policy, policy_text
from taskferry.run.context import RunningJob, Site, running
from taskferry.run.middleware import Middleware, nested
from taskferry.run.registry import FunctionRegistry
from taskferry.run.target import PARENT_RESULTS, Target
from taskferry.wire.sealer import Sealer
from taskferry.wire.seals import open_job, open_result, seal_job, seal_result


class Runner:
    """Takes a job through `open`, `call` and `pack`."""

    def __init__(
        self, registry: FunctionRegistry, sealer: Sealer, middleware: Sequence[Middleware] = ()
    ) -> None:
        self.registry = registry
        self.sealer = sealer
        self.middleware = middleware

    def start(self) -> None:
        for each in self.middleware:
            each.on_start()

    def stop(self) -> None:
        for each in reversed(self.middleware):
            each.on_stop()

    def open_claim(self, claim: Claim, site: Site) -> RunningJob | Amendment:
        """Open a stored job, unless the store has yet to learn its task's defaults."""
        if claim.links & Link.HOOK:
            subject = self._open_subject(claim)
            body = b""
        else:
            body = open_job(self.sealer, claim.payload, claim.id, claim.task, claim.policy)
        target = self.registry.resolve(claim.task)
        if claim.policy or target.policy:
            policy = complete_policy(claim.policy, target, site)
            if policy != parse_policy(claim.policy):
                text = policy_text(policy)
                return Amendment(text, seal_job(self.sealer, body, claim.id, claim.task, text))
        if claim.links & Link.HOOK:
            return RunningJob(claim.id, target, claim.queue, claim.attempt, [subject], {}, {}, site)
        return self.open(claim.id, target, body, claim.queue, claim.attempt, site, claim.parents)

    def open(
        self,
        key: int | str,
        target: Target,
        body: bytes,
        queue: str,
        attempt: int,
        site: Site,
        parents: Sequence[tuple[int, bytes | None]] | None = None,
    ) -> RunningJob:
        """Rebuild the arguments from a body whose signature has been checked."""
        for each in self.middleware:
            each.before_decode()
        values = [open_result(self.sealer, blob, id) for id, blob in parents] if parents else ()
        args, kwargs, headers = self.sealer.unpack_call(body, values)
        if target.takes_parent_results and PARENT_RESULTS not in target.positional[: len(args)]:
            names = (ids.show(id) for id, _ in parents or ())
            kwargs.setdefault(PARENT_RESULTS, dict(zip(names, values, strict=True)))
        return RunningJob(key, target, queue, attempt, args, kwargs, headers, site)

    def call(self, job: RunningJob) -> Any:
        """Run the task. For an `async def`, return the coroutine that does so."""
        if job.target.is_async:
            return self._acall(job, None)
        token = running.set(job)
        try:
            if not self.middleware:
                value = job.target.function(*job.args, **job.kwargs)
                # A plain decorator hides an `async def` until it is called.
                return self._acall(job, value) if type(value) is CoroutineType else value
            with nested(self.middleware, lambda each: each.around_run(job)):
                job.result = job.target.function(*job.args, **job.kwargs)
                if type(job.result) is CoroutineType:
                    import asyncio

                    job.result = asyncio.run(job.result)
            return job.result
        finally:
            running.reset(token)

    async def _acall(self, job: RunningJob, started: Awaitable[Any] | None) -> Any:
        running.set(job)
        with nested(self.middleware, lambda each: each.around_run(job)):
            job.result = await (started or job.target.function(*job.args, **job.kwargs))
        return job.result

    def pack(self, job: RunningJob, value: Any) -> bytes:
        return seal_result(self.sealer, value, job.key)

    def _open_subject(self, claim: Claim) -> Job:
        """A hook has no signature of its own: the signed job that names it vouches for it."""
        subject = claim.subject
        if subject is None:
            raise DecodeError("The job that this hook is about has been deleted.")
        job = subject.job
        body = open_job(self.sealer, subject.payload, job.id, job.task, subject.policy)
        if parse_policy(subject.policy).hook != claim.task:
            raise BadSignature(f"Job {job.id} does not name {claim.task!r} as its hook.")
        return msgspec.structs.replace(job, contents=self._contents(subject, body))

    def _contents(self, subject: Subject, body: bytes) -> Contents:
        return Contents(
            partial(stored_arguments, self.sealer, body),
            partial(open_result, self.sealer, subject.result, subject.job.id),
        )


class _StepResults(Sequence[str]):
    """Stands in for the results of parent steps when arguments are only being looked at."""

    def __len__(self) -> int:
        return 2**31

    def __getitem__(self, index: Any) -> Any:
        return f"<result of parent {index + 1}>"


def stored_arguments(sealer: Sealer, body: bytes) -> tuple[list[Any], dict[str, Any]]:
    """A job's arguments, for display. A hook has none of its own."""
    return sealer.unpack_call(body, _StepResults())[:2] if body else ([], {})


@lru_cache(maxsize=1024)
def complete_policy(text: str, target: Target, site: Site) -> Policy:
    """A job's policy with its task's defaults, refused if the backend cannot honour those."""
    policy = parse_policy(text)
    for name in Policy.__struct_fields__:
        if name in target.defaults and NEEDS[name] not in site.capabilities:
            raise unsupported(site.backend, NEEDS[name], f"@task({name}=...) on {target.name}")
    return policy.over(target.policy) if target.policy else policy


def failure_of(error: BaseException, job: RunningJob | None) -> Failure:
    """Describe an error from the task of `job`, or from Taskferry's own steps if that is None."""
    if job is None:
        return Failure.of(error, permanent=isinstance(error, BadJob | UnsupportedCapability))
    if isinstance(error, TypeError):
        try:
            job.target.check_arguments(len(job.args), job.kwargs)
        except InvalidArguments as mismatch:
            return Failure.of(mismatch, permanent=True)
    return Failure.of(error)
