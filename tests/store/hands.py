"""A worker reduced to its dealings with the store, so that a test chooses every step."""

from taskferry.model.claim import Report, Setback
from taskferry.model.failure import Failure
from taskferry.model.job import Outcome
from taskferry.store import workers
from taskferry.store.claims import Appetite

TASK = "tests.store.hands:work"
FAILURE = Failure("ValueError", "no")


def work(item=None):
    """The task of every job. Nothing runs it."""


def store_of(runtime):
    return runtime.backends.stored[0].store


def appetite(count):
    return Appetite(slots=count, count=count, suspects=count)


def report(now, *, succeeded=(), failed=(), unstarted=()):
    return Report(
        successes=[(claim, now, now, b"") for claim in succeeded],
        setbacks=[Setback(claim, Outcome.FAILED, now, now, FAILURE) for claim in failed],
        unstarted=list(unstarted),
    )


class Hand:
    def __init__(self, store, name):
        self.store = store
        self.name = name
        self.badge = workers.Badge(
            id=name, host="here", pid=1, queues=None, in_process=False, default_attempts=3, lease=15
        )
        store.write(workers.register, self.badge, 1)

    def exchange(self, take=0, **outcomes):
        """Report on some claims, and return up to `take` new ones."""
        said, wanted = report(self.store.now(), **outcomes), appetite(take) if take else None
        _, haul = self.store.write(workers.exchange, self.badge, said, wanted)
        return haul.claims if haul else []

    def die(self):
        self.store.write(workers.evict, self.name, None, "a test killed it")
