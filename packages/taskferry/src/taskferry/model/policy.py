"""The options that travel with a job, because they govern how it runs."""

from functools import lru_cache

import msgspec

from taskferry.model.errors import ConfigError, DecodeError
from taskferry.model.failure import Failure
from taskferry.model.limit import Limit
from taskferry.model.retry import Retry

DEFAULT_ATTEMPTS = 3
DEFAULT_RETRIES = DEFAULT_ATTEMPTS - 1
MAX_LOSSES = 3

_DEFAULT_RETRY = Retry()


def attempts_for(max_retries: int) -> int:
    """The runs that an adapter's `max_retries` allows."""
    if type(max_retries) is not int or max_retries < 0:
        raise ConfigError(f"max_retries must be a whole number, 0 or more, not {max_retries!r}.")
    return max_retries + 1


class Policy(msgspec.Struct, frozen=True, omit_defaults=True):
    """None means unset: the task's own default applies, and then the worker's."""

    max_attempts: int | None = None
    retry: Retry | None = None
    timeout: float | None = None
    limit: Limit | None = None
    hook: str | None = None

    def over(self, defaults: "Policy") -> "Policy":
        """This policy, with its gaps filled from `defaults`."""
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(defaults), strict=True)
        return Policy(*(default if mine is None else mine for mine, default in pairs))

    def runs_once(self, default_attempts: int) -> bool:
        return (self.max_attempts or default_attempts) == 1

    def retry_in(self, failure: Failure, failures: int, default_attempts: int) -> float | None:
        """Seconds until the next attempt, or None if the job has failed for good."""
        retry = self.retry or _DEFAULT_RETRY
        if failures < (self.max_attempts or default_attempts) and retry.covers(failure):
            return retry.backoff(failures)
        return None


NO_POLICY = Policy()


@lru_cache(maxsize=1024)
def policy_text(policy: Policy) -> str:
    """The stored form: JSON, or nothing for the many jobs that set nothing."""
    return "" if policy == NO_POLICY else msgspec.json.encode(policy).decode()


@lru_cache(maxsize=4096)
def parse_policy(text: str) -> Policy:
    """The reverse of `policy_text`."""
    try:
        return msgspec.json.decode(text, type=Policy) if text else NO_POLICY
    except (msgspec.DecodeError, TypeError, ValueError) as error:
        raise DecodeError(f"The job's options cannot be read: {error}") from None


def readable_policy(text: str) -> Policy:
    """For bookkeeping, which must go on past a damaged job. Running that job fails it."""
    try:
        return parse_policy(text)
    except DecodeError:
        return NO_POLICY
