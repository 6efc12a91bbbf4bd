"""`doctor --live`: real jobs through the real deployment."""

import contextlib
import secrets
from collections.abc import Iterator, Sequence
from time import monotonic

from taskferry.cli.checks import Finding, Verdict, route
from taskferry.client.destination import Destination
from taskferry.client.handle import Handle
from taskferry.client.runtime import Runtime
from taskferry.model.capability import Capability
from taskferry.model.errors import TaskferryError, WaitTimeout
from taskferry.model.options import DEFAULT_QUEUE, LARGEST_NUMBER
from taskferry.model.retry import Retry
from taskferry.model.state import State
from taskferry.run import canary


def fly(
    runtime: Runtime, backends: Sequence[Destination], queues: Sequence[str], timeout: float
) -> Iterator[Finding]:
    """Send a canary down each route, wait for them all at once, and clear them away."""
    flying: list[tuple[str, int, Handle[int]]] = []
    try:
        for where in backends:
            for queue in queues or _queues(runtime, where):
                subject, token = f"canary {where.name}/{queue}", secrets.randbelow(10**9)
                try:
                    flying.append((subject, token, _send(runtime, where, queue, token, timeout)))
                except TaskferryError as error:
                    yield Finding(Verdict.PROBLEM, subject, f"It could not be sent. {error}")
        deadline = monotonic() + timeout
        for subject, token, handle in flying:
            try:
                verdict, text = _judge(runtime, handle, token, max(deadline - monotonic(), 0))
            except TaskferryError as error:
                verdict, text = Verdict.PROBLEM, str(error)
            yield Finding(verdict, subject, text)
    finally:
        for _, _, handle in flying:
            # As far as the backend can. One that is left behind expires.
            with contextlib.suppress(TaskferryError):
                handle.cancel()
                runtime.jobs.clear(handle)


def _queues(runtime: Runtime, where: Destination) -> list[str]:
    """The queues to which the app's tasks go on this backend, or else the default one."""
    found = set()
    for target in runtime.registry.tasks():
        with contextlib.suppress(TaskferryError):
            found.add(route(runtime, target))
    return sorted(queue for backend, queue in found if backend == where.name) or [DEFAULT_QUEUE]


def _send(
    runtime: Runtime, where: Destination, queue: str, token: int, timeout: float
) -> Handle[int]:
    return runtime.tasks.submit(
        canary.NAME,
        token,
        backend=where.name,
        queue=queue,
        # A backlog is no fault of the route.
        priority=LARGEST_NUMBER if Capability.PRIORITY in where.capabilities else None,
        max_attempts=2,
        retry=Retry(delay=0.1, jitter=False),
        expires=timeout + 60,
    )


def _judge(runtime: Runtime, handle: Handle[int], token: int, left: float) -> tuple[Verdict, str]:
    if not handle.supports(Capability.STATE):
        return Verdict.UNKNOWN, (
            "The engine took it. Without the STATE capability nothing more can be seen from here: "
            f"look for 'Canary {token} was delivered and retried' in the worker's log."
        )
    try:
        state = handle.wait(left)
    except WaitTimeout:
        why = "Is a worker serving this queue?"
        if runtime.backends.locate(handle.id).setup.store:
            why = runtime.jobs.explain(handle).replace("\n", " ")
        return Verdict.PROBLEM, f"It did not finish in time. {why}"
    if state is not State.SUCCEEDED:
        return Verdict.PROBLEM, f"It ended as {state}. {handle.info().error or ''}".strip()
    if not handle.supports(Capability.RESULT):
        return Verdict.OK, "It was delivered and retried. This backend keeps no results."
    if (value := handle.result()) != token:
        return Verdict.PROBLEM, f"It returned {value!r:.80} instead of {token}."
    return Verdict.OK, "It was delivered and retried, and its result came back."
