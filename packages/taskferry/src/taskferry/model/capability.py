"""What a backend can do."""

from enum import StrEnum

from taskferry.model.errors import UnsupportedCapability


class Capability(StrEnum):
    """A feature that a backend either has, proven by the conformance suite, or refuses."""

    SUBMIT = "submit"
    DELAY = "delay"
    RETRY = "retry"
    PRIORITY = "priority"
    DEDUPLICATION = "deduplication"
    STATE = "state"
    CANCEL = "cancel"
    RESULT = "result"
    PROGRESS = "progress"
    WORKFLOW = "workflow"
    SCHEDULE = "schedule"
    LIMIT = "limit"
    TRANSACTION = "transaction"
    TIMEOUT = "timeout"


EVERYTHING = frozenset(Capability)
# An engine's own worker cannot kill one job, so a store gives it everything but timeouts.
WITH_STORE = EVERYTHING - {Capability.TIMEOUT}


def unsupported(backend: str, capability: Capability, feature: str) -> UnsupportedCapability:
    """The refusal of `feature`, with the way to get it."""
    remedy = "a 'sqlite' or 'postgres' backend"
    if capability in WITH_STORE:
        remedy += ', or an engine with a \'store\' (such as "store": "sqlite:///jobs.db")'
    return UnsupportedCapability(
        f"Backend {backend!r} lacks the {capability.name} capability, which {feature} needs. "
        f"Use {remedy}."
    )
