"""What passes between the store and a worker."""

from msgspec import Struct

from taskferry.model.failure import Failure
from taskferry.model.job import Job, Outcome


class Link:
    """Bits that say how a job is tied to others."""

    CHILDREN = 1
    INPUTS = 2  # It takes its parents' results.
    HOOK = 4  # It is the hook of its one parent.


class Subject(Struct):
    """The finished job that a hook is about, still sealed."""

    job: Job
    policy: str
    payload: bytes
    result: bytes | None


class Claim(Struct, array_like=True, gc=False):
    """A job handed to a worker. The worker's id and `attempt` together are the claim's token."""

    id: int
    task: str
    policy: str
    attempt: int
    payload: bytes
    queue: str
    links: int = 0
    # It was running when a worker died, so it runs alone.
    suspect: bool = False
    # Expected seconds of work, by which batches are sized.
    cost: float = 0.0
    parents: list[tuple[int, bytes | None]] | None = None
    subject: Subject | None = None


class Setback(Struct):
    """An attempt that ended in anything but success."""

    claim: Claim
    outcome: Outcome
    started_at: float | None
    finished_at: float
    failure: Failure | None = None


class Amendment(Struct):
    """A job to put back, unrun, with the `@task` defaults that its producer could not see."""

    policy: str
    payload: bytes


class Report(Struct):
    """All that a worker has to tell the store."""

    # The claim, when it started and finished, and its sealed result.
    successes: list[tuple[Claim, float, float, bytes]] = []
    setbacks: list[Setback] = []
    # Timed out, but held back from a retry while their threads live.
    overruns: list[Setback] = []
    unstarted: list[Claim] = []
    amended: list[tuple[Claim, Amendment]] = []
    # The latest progress of each job, as JSON.
    progress: dict[int, str] = {}

    def claims(self) -> list[Claim]:
        """The claims that it settles."""
        named = [each[0] for each in self.successes] + [each[0] for each in self.amended]
        return named + [each.claim for each in self.setbacks] + self.unstarted

    def add(self, later: "Report") -> None:
        self.successes += later.successes
        self.setbacks += later.setbacks
        self.overruns += later.overruns
        self.unstarted += later.unstarted
        self.amended += later.amended
        self.progress |= later.progress

    def __bool__(self) -> bool:
        return bool(
            self.successes
            or self.setbacks
            or self.unstarted
            or self.progress
            or self.overruns
            or self.amended
        )


class Incident(Struct, frozen=True):
    """A setback as the store recorded it. `retry_in` is None if the job will not run again."""

    id: str
    task: str
    queue: str
    attempt: int
    outcome: Outcome
    failure: Failure | None
    retry_in: float | None
