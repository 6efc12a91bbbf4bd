from collections.abc import Iterable

from gigq import Job, JobQueue, Workflow

from benchmarks.job import append
from benchmarks.setting import CPUS, DATABASE

queue = JobQueue(DATABASE)

WORKER = ["gigq", "--db", DATABASE, "worker", "--polling-interval", "1", "--concurrency", f"{CPUS}"]


def job(index: int) -> Job:
    return Job("append", append, {"index": index})


def loop(indexes: Iterable[int]) -> None:
    for index in indexes:
        queue.submit(job(index))


def workflow(indexes: range) -> None:
    flow = Workflow("fan")
    first = flow.add_job(job(indexes[0]))
    middle = [flow.add_job(job(index), depends_on=[first]) for index in indexes[1:-1]]
    flow.add_job(job(indexes[-1]), depends_on=middle)
    flow.submit_all(queue)
