"""Whole jobs in messages, with no store."""

import fractions
import json

import dramatiq
import pytest
import redis
from taskferry import FunctionRegistry, Retry, Taskferry
from taskferry.testing.conformance import TASKS, tasks
from taskferry_dramatiq import build_dispatch_actor
from taskferry_dramatiq.brokers import broker_from_url, transport_for

from tests.dramatiq import tasks as own
from tests.dramatiq.rig import unique
from tests.support.waiting import until


def dead_letters(url):
    broker = broker_from_url(url)
    with redis.Redis(connection_pool=broker.client.connection_pool) as client:
        bodies = client.hvals(f"{broker.namespace}:default.XQ.msgs")
    return {json.loads(body)["message_id"] for body in bodies}


def test_jobs_that_cannot_succeed_reach_the_dead_letters(rig, redis_url):
    submit, log = rig.runtime(redis_url).tasks.submit, rig.log
    lax = rig.runtime(redis_url, keys={"allowed_modules": ["json"]})
    doomed = [
        submit(tasks.fail, log.path, retry=Retry(delay=0), queue="email"),
        submit(tasks.fail, log.beside("once").path, max_attempts=1),
        lax.tasks.submit("json:loads", "private argument"),
        submit(tasks.echo, log.path, expires=0.001),
    ]
    broker, junk = broker_from_url(redis_url), []
    for args in [("not an envelope",), (None,), ()]:
        junk.append(broker.enqueue(dramatiq.Message("default", "taskferry_execute", args, {}, {})))
    submit(tasks.echo, log.beside("good").path)
    rig.worker(redis_url, max_retries=3)
    expected = {handle.id for handle in doomed} | {message.message_id for message in junk}
    until(lambda: dead_letters(redis_url) == expected and log.beside("good").events())
    runs = [(event["attempt"], event["queue"]) for event in log.events()]
    assert runs == [(attempt, "email") for attempt in (1, 2, 3, 4)]
    until(lambda: "TaskNotAllowed" in rig.output() and "out of order" in rig.output())
    assert "private argument" not in rig.output()


def test_keys_pickle_compression_and_middleware(rig, redis_url):
    keys = own.SEALED
    value, log = [fractions.Fraction(1, 3), "x" * 100_000], rig.log
    rig.runtime(redis_url, keys=keys).tasks.submit(tasks.echo, log.path, value)
    broker = broker_from_url(redis_url)
    assert len(*broker.client.hvals(f"{broker.namespace}:default.msgs")) < 5000
    unsigned = rig.runtime(redis_url).tasks.submit(tasks.echo, log.path)
    forger = rig.runtime(redis_url, keys={"signing_keys": ["f" * 32]})
    forged = forger.tasks.submit(tasks.echo, log.path)
    rig.worker(redis_url, keys=keys)
    until(lambda: dead_letters(redis_url) == {unsigned.id, forged.id})
    seen = [event["value"] for event in until(lambda: log.events(None, 2))]
    assert seen == [repr(value), "dq"]


def test_a_time_limit_fails_an_attempt(rig, redis_url):
    submit = rig.runtime(redis_url).tasks.submit
    handle = submit(own.spin, rig.log.path, max_attempts=2, retry=Retry(delay=0))
    rig.worker(redis_url, time_limit=500)
    until(lambda: dead_letters(redis_url) == {handle.id})
    assert [event["attempt"] for event in rig.log.events()] == [1, 2]


def test_a_worker_serves_only_its_queues(rig, redis_url):
    queues = ["email", "sms"]
    submit = rig.runtime(redis_url, queues=queues).tasks.submit
    for queue in queues:
        submit(tasks.echo, rig.log.path, queue=queue)
    rig.worker(redis_url, "--queues", "sms", queues=queues)
    until(rig.log.events)
    submit(tasks.echo, rig.log.path, queue="sms")
    assert [event["queue"] for event in until(lambda: rig.log.events(least=2))] == ["sms", "sms"]


def test_a_worker_that_would_receive_nothing_does_not_start(rig, redis_url):
    assert rig.worker(redis_url, "--queues", "email").wait(60) != 0
    assert "build_dispatch_actor(queues=...)" in rig.output()


class Delays(dramatiq.Middleware):
    def __init__(self):
        self.seen = []

    def before_enqueue(self, broker, message, delay):
        self.seen += [delay] if delay else []


@pytest.mark.parametrize("server", ["redis_server", "iron_server"])
def test_a_long_backoff_is_waited_out_in_hops(rig, request, server):
    broker, delays = broker_from_url(request.getfixturevalue(server).url), Delays()
    broker.add_middleware(delays)
    transport_for(broker).max_delay_ms = 300
    backend = {"factory": "dramatiq"}
    backend["actor"] = build_dispatch_actor(
        broker=broker,
        queue_name=unique(),
        registry=FunctionRegistry([TASKS]),
    )
    runtime = rig.enter_context(Taskferry.from_mapping({"backends": {"dq": backend}}))
    runtime.tasks.submit(tasks.fail, rig.log.path, 1, retry=Retry(delay=0.8, jitter=False))
    worker = dramatiq.Worker(broker, worker_timeout=50, worker_threads=1)
    worker.start()
    rig.callback(worker.stop)
    first, second = until(lambda: rig.log.events(least=2))
    assert (second["attempt"], max(delays.seen)) == (2, 300)
    assert second["at"] - first["at"] >= 0.8
