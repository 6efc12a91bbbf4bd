"""Schedules under real workers, in real time."""

import random
import threading
from datetime import UTC, datetime
from statistics import median

from taskferry import system
from taskferry.testing.conformance import tasks
from taskferry.worker import housekeeper

from tests.schedules.tasks import tick
from tests.support.waiting import until


def test_each_tick_gets_one_job_while_schedulers_are_killed(runtime, start_worker):
    workers = [start_worker() for _ in range(3)]
    until(lambda: len(runtime.workers.list()) == 3, 60)
    start, chance = datetime.now(UTC), random.Random(4)
    rule = {"every": 0.02, "start": start, "repeats": 100, "catch_up": "all", "overlap": True}
    # The jobs stay queued, so that no lease needs to run out.
    runtime.jobs.pause("default")
    runtime.schedules.set("often", tick, **rule)
    for runs in sorted(chance.sample(range(90), 3)):
        until(lambda runs=runs: runtime.schedules.get("often").runs >= runs, 60)
        victim = workers.pop(chance.randrange(3))
        system.kill_process_group(victim.pid)
        victim.wait()
        workers.append(start_worker())
        runtime.schedules.set("often", tick, **rule)
    until(lambda: runtime.schedules.get("often").next_run is None, 60)
    runtime.jobs.resume("default")
    jobs = runtime.jobs.list(limit=1000)
    ticks = sorted(runtime.get(job.id).result(60) for job in jobs)
    assert [round((each - start).total_seconds() / 0.02) for each in ticks] == list(range(100))
    assert runtime.schedules.count() == 1


def test_a_worker_wakes_for_each_tick_without_polling(runtime, log, monkeypatch):
    monkeypatch.setattr(housekeeper, "POLL", 600)
    worker = runtime.worker(lease=3000)
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        assert runtime.tasks.submit(tick).result(30) is None
        runtime.schedules.set("s", tasks.scheduled, log.path, every=0.1, repeats=9, overlap=True)
        events = until(lambda: log.events(least=9))
    finally:
        worker.stop()
        thread.join()
    delays = [runtime.get(e["id"]).info().created_at.timestamp() - e["due"] for e in events]
    assert min(delays) >= 0
    # The median, since a busy machine may hold up any one thread.
    assert median(delays) < 0.1
