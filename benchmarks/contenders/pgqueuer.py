import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import cache

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Job, PgQueuer, Queries

from benchmarks.job import append
from benchmarks.setting import URL

WORKER = f"pgq run {__name__}:worker --batch-size 100".split()

runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)


@asynccontextmanager
async def worker() -> AsyncIterator[PgQueuer]:
    queuer = PgQueuer.from_asyncpg_connection(await asyncpg.connect(URL))

    @queuer.entrypoint("append")
    async def run(job: Job) -> None:
        append(int(job.payload or b""))

    yield queuer


@cache
def queries() -> Queries:
    return Queries(AsyncpgDriver(runner.run(asyncpg.connect(URL))))


def prepare() -> None:
    runner.run(queries().install())


def loop(indexes: Iterable[int]) -> None:
    async def each() -> None:
        for index in indexes:
            await queries().enqueue("append", b"%d" % index)

    runner.run(each())


def bulk(indexes: range) -> None:
    payloads: list[bytes | None] = [b"%d" % index for index in indexes]
    runner.run(queries().enqueue(["append"] * len(indexes), payloads, [0] * len(indexes)))
