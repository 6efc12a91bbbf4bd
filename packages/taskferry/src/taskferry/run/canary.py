"""The one task that every worker allows, so that `taskferry doctor --live` needs no setup."""

import logging

from taskferry.run.context import current_job

NAME = f"{__name__}:canary"

log = logging.getLogger("taskferry.canary")


class CanaryRetry(Exception):
    """Raised on purpose, to see whether the job is retried."""


def canary(token: int) -> int:
    """Fail once, and then return the token. Anyone may submit this, so it does nothing else."""
    if current_job().attempt == 1:
        raise CanaryRetry("This is `taskferry doctor --live` testing retries. Nothing is wrong.")
    # On a backend without STATE, this line is the only evidence.
    log.warning("Canary %d was delivered and retried.", int(token))
    return token
