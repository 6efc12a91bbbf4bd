"""How long each task's jobs take, which decides how many to claim at once."""

from collections import defaultdict

from taskferry.store.claims import BATCH

_MOST_TASKS = 10_000
_MOST_CLAIMS = 1500
# An async job holds its lane for no time at all, but should still spread over processes.
_LEAST_ASYNC_COST = BATCH / 50


class Pace:
    """A task starts out presumed slow, and one slow batch makes it so again.

    Each quick batch halves its cost, down to what was measured, so batches grow by doubling.
    """

    def __init__(self) -> None:
        self.costs: dict[str, float] = {}
        # The latest mean time of each task, however long.
        self.lengths: dict[str, float] = {}
        self.async_tasks: set[str] = set()
        self.samples: defaultdict[str, list[float]] = defaultdict(list)
        self._latest = BATCH

    def digest(self) -> None:
        """Fold the samples gathered so far into the costs."""
        if not self.samples:
            return
        if len(self.costs) > _MOST_TASKS:
            self.costs.clear()
            self.lengths.clear()
        work, jobs = 0.0, 0
        for task, samples in self.samples.items():
            least = _LEAST_ASYNC_COST if task in self.async_tasks else 1e-6
            mean = self.lengths[task] = sum(samples) / len(samples)
            cost = min(max(mean, self.costs.get(task, 2 * BATCH) / 2, least), 2 * BATCH)
            self.costs[task] = cost
            work += min(cost, BATCH) * len(samples)
            jobs += len(samples)
        self._latest = work / jobs
        self.samples.clear()

    def overstayed(self, task: str) -> None:
        self.costs[task] = 2 * BATCH
        self._latest = BATCH

    def jobs_in(self, seconds: float) -> int:
        """How many jobs like the latest ones make this much work."""
        return min(round(seconds / self._latest), _MOST_CLAIMS)
