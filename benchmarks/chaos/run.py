"""One chaos run from start to finish. The seed fixes the faults, though not their timing."""

import random
import time
from collections import Counter

from taskferry import Taskferry

from benchmarks.chaos.audit import Audit, check_postgres, check_sqlite
from benchmarks.chaos.fleet import Fleet
from tests.support.waiting import until


def chaos(folder, server, jobs, faults, seed):
    """Run on a PostgreSQL `server`, or on SQLite if it is None. Raise, or return a summary."""
    url = server.create_database() if server else f"sqlite:///{folder}/jobs.db"
    with Taskferry.from_url(url) as runtime:
        runtime.migrate()
        audit = Audit(runtime, folder / "witness")
        fleet = Fleet(url, server, folder, random.Random(seed))
        try:
            done = _inflict(runtime, fleet, audit, jobs, faults, random.Random(seed))
            _drain(runtime, fleet, audit, jobs)
            until(lambda: not fleet.survivors())
        finally:
            fleet.calm()
            for process in fleet.survivors():
                process.kill()
        assert runtime.workers.list() == []
        tally = audit.conclude()
    if server:
        check_postgres(url)
    else:
        check_sqlite(folder / "jobs.db")
    lines = [f"{len(audit.acknowledged):,} jobs acknowledged, none lost, {faults} faults"]
    return "\n".join(lines + [f"{count:>9,} {what}" for what, count in (tally | done).items()])


def _inflict(runtime, fleet, audit, jobs, faults, dice):
    until(lambda: len(runtime.workers.list()) == len(fleet.workers), 60)
    done, due = Counter(), []
    for left in range(faults, 0, -1):
        # Every kind has its turn before any has a second.
        due = due or dice.sample(fleet.faults(), len(fleet.faults()))
        fleet.order(min((jobs - len(audit.acknowledged)) // left, 3 * jobs // faults))
        time.sleep(dice.uniform(0.05, 0.8))
        (fault := due.pop())()
        done[fault.__name__.replace("_", " ")] += 1
        fleet.revive()
        audit.look()
    fleet.calm()
    return done


def _drain(runtime, fleet, audit, jobs):
    fleet.order(jobs - len(audit.acknowledged) + 2)
    until(lambda: len(audit.acknowledged) >= jobs, 300)
    fleet.stop(fleet.producers)

    def settled():
        fleet.revive()
        alive = {worker.pid for worker in runtime.workers.list()}
        busy = any(n for state, n in runtime.jobs.stats().states.items() if not state.finished)
        return not busy and alive == {worker.pid for worker in fleet.workers}

    until(settled, 150)
    assert fleet.stop(fleet.workers) == [0] * len(fleet.workers)
