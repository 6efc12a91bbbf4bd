"""What the store should do, said as plainly as possible: no SQL, counters or parking."""

from dataclasses import dataclass, field

BACKOFF = 10
ENDED_BADLY = {"failed", "cancelled", "expired", "skipped"}
FINISHED = ENDED_BADLY | {"succeeded"}


@dataclass(eq=False)
class Job:
    id: str
    queue: str = "a"
    priority: int = 0
    max_attempts: int = 3
    due: float = 0
    deadline: float | None = None
    key: str | None = None
    limit: int | None = None
    parents: list["Job"] = field(default_factory=list)
    workflow: list["Job"] = field(default_factory=list, repr=False)

    state: str = "waiting"
    starts: int = 0
    failures: int = 0
    losses: int = 0
    cancelling: bool = False
    worker: str | None = None


class Model:
    def __init__(self, now):
        self.now = now
        self.jobs = {}

    def having(self, *states):
        return [job for job in self.jobs.values() if job.state in states]

    def add(self, job):
        self.jobs[job.id] = job
        self._follow_parents()

    def holder(self, key):
        """The job that a submit with this key stands for."""
        for job in self.jobs.values():
            if key and job.key == key:
                if not self.is_late(job):
                    return job
                self.end(job, "expired")
        return None

    def is_late(self, job):
        return job.deadline is not None and job.deadline <= self.now and not job.starts

    def has_room(self, job):
        """A limit's key is its concurrency."""
        rivals = [other for other in self.having("running") if other.limit == job.limit]
        return job.limit is None or len(rivals) < job.limit

    def start(self, job, worker):
        job.state, job.worker, job.key = "running", worker, None
        job.starts += 1

    def fail(self, job):
        job.failures += 1
        job.due = self.now + BACKOFF
        self._leave(job, "scheduled" if job.failures < job.max_attempts else "failed")

    def lose(self, job):
        job.losses += 1
        self._leave(job, "queued" if job.losses < 3 and job.max_attempts > 1 else "failed")

    def put_back(self, job):
        job.starts -= 1
        self._leave(job, "queued")

    def _leave(self, job, state):
        if job.cancelling or state == "failed":
            self.end(job, "cancelled" if job.cancelling else state)
        else:
            job.state, job.worker = state, None

    def end(self, job, state):
        job.state, job.worker, job.key, job.cancelling = state, None, None, False
        self._follow_parents()

    def cancel(self, job):
        if job.state == "running":
            job.cancelling = True
        elif job.state not in FINISHED:
            self.end(job, "cancelled")

    def requeue(self, job):
        if job.state not in ENDED_BADLY - {"skipped"}:
            return False
        job.deadline = None
        if _is_blocked(job):
            job.state = "skipped"
        else:
            job.state, job.due, job.failures, job.losses = "waiting", 0, 0, 0
        self._follow_parents()
        return True

    def clear(self, state):
        """Return how many jobs went."""
        doomed = [
            job for job in self.having(state) if all(s.state in FINISHED for s in job.workflow)
        ]
        if state == "succeeded":
            needed = [parent for job in self.having(*ENDED_BADLY) for parent in job.parents]
            doomed = [job for job in doomed if job not in needed]
        for job in doomed:
            del self.jobs[job.id]
        return len(doomed)

    def do_chores(self):
        late = [job for job in self.having("waiting", "scheduled", "queued") if self.is_late(job)]
        for job in late:
            self.end(job, "expired")
        for job in self.having("scheduled"):
            if job.due <= self.now:
                job.state = "queued"

    def _follow_parents(self):
        for job in self.jobs.values():
            if job.state == "skipped" and not _is_blocked(job):
                job.state = "waiting"
            if job.state == "waiting" and _is_blocked(job):
                job.state = "skipped"
            if job.state == "waiting" and all(p.state == "succeeded" for p in job.parents):
                job.state = "scheduled" if job.due > self.now else "queued"


def _is_blocked(job):
    return any(parent.state in ENDED_BADLY for parent in job.parents)
