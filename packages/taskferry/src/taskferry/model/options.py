"""Job options: their names, their checks, and the capability each one needs."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import Any, TypedDict

from msgspec import Struct

from taskferry.model import text
from taskferry.model.capability import Capability
from taskferry.model.durations import Duration, seconds, timestamp
from taskferry.model.errors import InvalidOption, suggestion
from taskferry.model.limit import Limit
from taskferry.model.names import task_name
from taskferry.model.policy import Policy, policy_text
from taskferry.model.retry import Retry

DEFAULT_QUEUE = "default"
# The most that an INTEGER column holds in every database.
LARGEST_NUMBER = 2**31 - 1


class Options(TypedDict, total=False):
    """Everything that can be said about a job. None leaves an option unset."""

    backend: str | None
    queue: str | None
    priority: int | None
    delay: Duration | None
    run_at: datetime | str | None
    expires: Duration | datetime | None
    max_attempts: int | None
    retry: Retry | None
    timeout: Duration | None
    dedup_key: str | None
    limit: Limit | None
    group: str | None
    label: str | None
    hook: Callable[..., object] | str | None
    connection: object


class Plan(Struct, frozen=True):
    """A task with its options merged and checked: all that jobs share but their arguments."""

    task: str
    policy: str = ""
    queue: str = DEFAULT_QUEUE
    priority: int = 0
    delay: float = 0.0
    run_at: float | None = None
    expires_in: float | None = None
    expires_at: float | None = None
    dedup_key: str | None = None
    limit_key: str | None = None
    group: str | None = None
    label: str | None = None

    def due(self, now: float) -> float:
        return now + self.delay if self.run_at is None else self.run_at

    def deadline(self, now: float) -> float | None:
        return self.expires_at if self.expires_in is None else now + self.expires_in


def whole_number(value: object, name: str, least: int, most: int = LARGEST_NUMBER) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or not least <= value <= most:
        raise InvalidOption(f"{name}={value!r} must be a whole number from {least} to {most}.")
    return int(value)


def _instance(kind: type, example: str) -> Callable[[Any, str], Any]:
    def check(value: Any, name: str) -> Any:
        if not isinstance(value, kind):
            raise InvalidOption(f"{name}={value!r} must be a {kind.__name__}, such as {example}.")
        return value

    return check


def queue_name(value: object, name: str = "queue") -> str:
    """Check a queue's name. Stray spaces would strand jobs where no worker looks."""
    return text.name(value, name).strip()


def queue_names(names: Iterable[str] | str | None) -> tuple[str, ...]:
    """Check the names of any number of queues. Within one text, commas separate them."""
    return tuple(map(queue_name, names.split(",") if isinstance(names, str) else names or ()))


def _timeout(value: Any, name: str) -> float:
    if not (amount := seconds(value, name)):
        raise InvalidOption("timeout=0 would stop every job at once. Leave it out for no limit.")
    return amount


def _expiry(value: Any, name: str) -> tuple[float | None, float | None]:
    if isinstance(value, datetime) or (isinstance(value, str) and "-" in value.strip()[1:]):
        return None, timestamp(value, name)
    return seconds(value, name), None


_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "backend": text.name,
    "queue": queue_name,
    "priority": partial(whole_number, least=-LARGEST_NUMBER - 1),
    "delay": seconds,
    "run_at": timestamp,
    "expires": _expiry,
    "max_attempts": partial(whole_number, least=1),
    "retry": _instance(Retry, "Retry(delay=5)"),
    "timeout": _timeout,
    "dedup_key": text.name,
    "limit": _instance(Limit, "Limit('api', concurrency=2)"),
    "group": text.name,
    "label": text.name,
    "hook": lambda value, _: task_name(value),
    "connection": lambda value, _: value,
}

NEEDS = {
    "priority": Capability.PRIORITY,
    "delay": Capability.DELAY,
    "run_at": Capability.DELAY,
    "max_attempts": Capability.RETRY,
    "retry": Capability.RETRY,
    "timeout": Capability.TIMEOUT,
    "dedup_key": Capability.DEDUPLICATION,
    "limit": Capability.LIMIT,
    "group": Capability.WORKFLOW,
    "hook": Capability.WORKFLOW,
    "connection": Capability.TRANSACTION,
}


def check_options(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Check `options` and lay them over `defaults`, which were checked before."""
    checked = {}
    for name, value in options.items():
        if name not in _CHECKS:
            raise InvalidOption(
                f"{name!r} is not a job option. {suggestion(name, _CHECKS)} "
                f"To pass it to the task, use kwargs={{{name!r}: ...}}."
            )
        if value is not None:
            checked[name] = _CHECKS[name](value, name)
    merged = {**defaults, **checked}
    if "delay" in merged and "run_at" in merged:
        if "delay" in checked and "run_at" in checked:
            raise InvalidOption("Give delay= or run_at=, not both.")
        del merged["run_at" if "delay" in checked else "delay"]
    return merged


def policy_of(options: Mapping[str, Any]) -> Policy:
    return Policy(*map(options.get, Policy.__struct_fields__))


def plan_of(task: str, options: Mapping[str, Any]) -> Plan:
    """Build a plan from checked options."""
    get = options.get
    expires_in, expires_at = get("expires", (None, None))
    plan = Plan(
        task,
        policy_text(policy_of(options)),
        get("queue", DEFAULT_QUEUE),
        get("priority", 0),
        get("delay", 0.0),
        get("run_at"),
        expires_in,
        expires_at,
        get("dedup_key"),
        options["limit"].key if "limit" in options else None,
        get("group"),
        get("label"),
    )
    if (expires_in is not None and 0 < plan.delay >= expires_in) or (
        expires_at is not None and plan.run_at is not None and plan.run_at >= expires_at
    ):
        raise InvalidOption(
            "The job would expire before it is due. expires= counts from the submit, "
            "so make it later than delay= or run_at=."
        )
    return plan
