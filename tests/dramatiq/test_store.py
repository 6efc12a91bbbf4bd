"""A store behind Dramatiq, when brokers and workers fail."""

import fractions
import signal

import pytest
from taskferry import JobFailed, State
from taskferry.store.tickets import MOST_WAITING
from taskferry.testing.conformance import tasks
from taskferry_dramatiq.brokers import broker_from_url

from tests.dramatiq import tasks as own
from tests.dramatiq.rig import kill, unique
from tests.support.servers import RedisServer
from tests.support.waiting import until


def tickets(url):
    """How many messages Redis holds, delivered or not."""
    broker = broker_from_url(url)
    return broker.client.hlen(f"{broker.namespace}:default.msgs")


def test_a_backlog_needs_few_tickets(rig, redis_url):
    api = rig.runtime(redis_url, store=rig.store).tasks
    group = api.map(tasks.echo, [rig.log.path] * 3000)
    for _ in range(50):
        api.submit(tasks.echo, rig.log.path)
    assert MOST_WAITING <= tickets(redis_url) <= 2 * MOST_WAITING
    rig.worker(redis_url, store=rig.store, processes=2)
    group.results(60)
    until(lambda: rig.log.events(least=3050) and not tickets(redis_url))
    ids = [event["id"] for event in rig.log.events()]
    assert len(ids) == len(set(ids))


def test_slow_jobs_fill_every_thread(rig, redis_url):
    runtime = rig.runtime(redis_url, store=rig.store)
    rig.worker(redis_url, store=rig.store, threads=20)
    group = runtime.tasks.map(tasks.hold, [rig.log.path] * 25)
    until(lambda: rig.log.events(least=20))
    assert len(rig.log.events()) == 20
    rig.log.release()
    assert group.results(60) == ["released"] * 25


def survives(rig, url, fault, **queues):
    """Have the broker fail with jobs running, queued and still to come."""
    api, log = rig.runtime(url, store=rig.store, **queues).tasks, rig.log
    rig.worker(url, store=rig.store, threads=2, **queues)
    handles = list(api.map(tasks.hold, [log.path] * 30))
    until(lambda: log.events(least=2))
    for _ in fault():
        handles.append(api.submit(tasks.hold, log.path, queue=unique()))
    log.release()
    assert [handle.result(90) for handle in handles] == ["released"] * len(handles)
    assert sorted(event["id"] for event in log.events()) == sorted(each.id for each in handles)


def test_wiping_redis_loses_no_job(rig):
    def wipe():
        yield
        broker_from_url(server.url).client.flushall()

    server = rig.enter_context(RedisServer())
    survives(rig, server.url, wipe)


@pytest.mark.parametrize("engine", ["redis", "rabbitmq"])
def test_a_broker_crash_loses_no_job(rig, request, engine):
    def crash():
        server.kill()
        try:
            yield
        finally:
            server.start()

    if engine == "redis":
        server = rig.enter_context(RedisServer(appendonly=False))
    else:
        server = request.getfixturevalue("rabbit_server")
    survives(rig, server.url, crash, queue_name=unique())


def test_a_killed_workers_jobs_do_not_wait_for_the_broker(rig, redis_server):
    url, store, log = f"{redis_server.url}?namespace={unique()}&lease=3600", rig.store, rig.log
    runtime = rig.runtime(url, store=store)
    again = runtime.tasks.submit(tasks.hold, log.path)
    once = runtime.tasks.submit(tasks.hold, log.path, max_attempts=1)
    doomed = rig.worker(url, store=store, threads=2)
    until(lambda: log.events(least=2))
    runtime.tasks.submit(tasks.echo, log.beside("busy").path)
    rig.worker(url, store=store)
    until(log.beside("busy").events)
    kill(doomed)
    log.release()
    assert (again.wait(60), once.wait(60)) == (State.SUCCEEDED, State.FAILED)
    assert [attempt.outcome for attempt in again.info().attempts] == ["lost", "succeeded"]
    assert [event["id"] for event in log.events()].count(once.id) == 1


def test_a_stopping_worker_finishes_its_jobs_and_starts_no_more(rig, redis_url):
    runtime = rig.runtime(redis_url, store=rig.store)
    group = runtime.tasks.map(tasks.hold, [rig.log.path] * 6)
    worker = rig.worker(redis_url, store=rig.store, threads=2)
    until(lambda: rig.log.events(least=2))
    worker.send_signal(signal.SIGTERM)
    until(lambda: "Shutting down" in rig.output())
    rig.log.release()
    assert worker.wait(60) == 0
    assert sorted(each.status() for each in group) == ["queued"] * 4 + ["succeeded"] * 2
    assert not runtime.workers.list()


def test_workers_with_another_store_or_none_say_so(rig, redis_url):
    handle = rig.runtime(redis_url, store=rig.store).tasks.submit(tasks.echo, rig.log.path, 1)
    for store, complaint in [(None, "uses no store"), (f"{rig.store}2", "uses another store")]:
        wrong = rig.worker(redis_url, store=store)
        until(lambda complaint=complaint: complaint in rig.output())
        kill(wrong)
        # A producer tops up the tickets that the worker refused.
        rig.runtime(redis_url, store=rig.store).tasks.map(tasks.echo, [rig.log.path] * 2)
    assert handle.status() is State.QUEUED
    rig.worker(redis_url, store=rig.store)
    assert handle.result(60) == 1
    assert "unrecorded" not in rig.output()
    rig.runtime(redis_url).tasks.submit(tasks.echo, rig.log.beside("whole").path)
    until(rig.log.beside("whole").events)
    # Dramatiq relays logs through its main process, so they can trail the job.
    until(lambda: "run unrecorded. The producer uses no store" in rig.output())


def test_keys_pickle_compression_and_middleware(rig, redis_url):
    value = [fractions.Fraction(1, 3), "x" * 100_000]
    runtime = rig.runtime(redis_url, store=rig.store, keys=own.SEALED)
    handle = runtime.tasks.submit(tasks.echo, rig.log.path, value)
    unsigned = rig.runtime(redis_url, store=rig.store).tasks.submit(tasks.echo, rig.log.path)
    rig.worker(redis_url, store=rig.store, keys=own.SEALED)
    assert handle.result(60) == value
    with pytest.raises(JobFailed, match="BadSignature"):
        unsigned.result(60)
    assert [event["value"] for event in rig.log.events(None)] == [repr(value), "dq"]


def test_a_time_limit_is_refused(rig, redis_url):
    assert rig.worker(redis_url, store=rig.store, time_limit=1000).wait(60) != 0
    assert "time_limit would interrupt" in rig.output()
