"""What is refused before any job is sent."""

import datetime as dt

import dramatiq
import pytest
from dramatiq.brokers.stub import StubBroker
from taskferry import (
    BackendError,
    ConfigError,
    InvalidOption,
    PayloadTooLarge,
    Taskferry,
    UnsupportedCapability,
)
from taskferry.testing.conformance import tasks
from taskferry_dramatiq import build_dispatch_actor

from tests.support.servers.base import free_port

SECRET = "s3cret-pw"
UNREACHABLE = {
    "Redis": "redis://:{secret}@127.0.0.1:{port}",
    "RabbitMQ": "amqp://user:{secret}@127.0.0.1:{port}",
    "SQS": "sqs://key:{secret}@us-east-1?endpoint=http://127.0.0.1:{port}",
    "MongoDB": "mongodb://user:{secret}@127.0.0.1:{port}/?serverSelectionTimeoutMS=100",
    "IronMQ": "ironmq://project:{secret}@127.0.0.1:{port}?tls=false",
}


def unreachable(engine="Redis"):
    return UNREACHABLE[engine].format(secret=SECRET, port=free_port())


def runtime_of(**backend):
    return Taskferry.from_mapping({"backends": {"dq": {"factory": "dramatiq", **backend}}})


@pytest.mark.parametrize("engine", UNREACHABLE)
def test_a_broker_that_is_down(rig, engine):
    with pytest.raises(BackendError, match=f"on {engine} .* the server is up") as caught:
        rig.runtime(unreachable(engine)).tasks.submit(tasks.echo, "log")
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("engine", ["Redis", "RabbitMQ", "SQS", "IronMQ"])
def test_a_delay_that_the_broker_cannot_hold(rig, engine):
    submit = rig.runtime(unreachable(engine)).tasks.submit
    for option in ({"delay": "8d"}, {"run_at": dt.datetime(9000, 1, 1, tzinfo=dt.UTC)}):
        with pytest.raises(UnsupportedCapability, match="`store`"):
            submit(tasks.echo, "log", **option)


@pytest.mark.parametrize("engine", ["SQS", "IronMQ"])
def test_a_message_that_the_broker_cannot_hold(rig, engine):
    with pytest.raises(PayloadTooLarge, match="`store`"):
        rig.runtime(unreachable(engine)).tasks.map(tasks.echo, ["small", "x" * 800_000])


@pytest.mark.parametrize(
    ("backend", "message"),
    [
        ({}, "exactly one of"),
        ({"actor": "a:b", "broker": "redis://127.0.0.1:1"}, "exactly one of"),
        ({"actor": "a:b", "queues": ["x"]}, "to build_dispatch_actor"),
        ({"brokr": "redis://127.0.0.1:1"}, "Did you mean 'broker'"),
        ({"broker": "reddis://127.0.0.1:1"}, "Did you mean 'redis'"),
        ({"broker": "redis://127.0.0.1:1", "max_retries": -1}, "0 or more"),
        ({"broker": "redis://127.0.0.1:1", "queues": []}, "at least one"),
        ({"broker": "redis://127.0.0.1:1", "queues": ["a"], "queue_name": "b"}, "either"),
    ],
)
def test_a_bad_backend(backend, message):
    with pytest.raises(ConfigError, match=message):
        runtime_of(**backend)


@pytest.mark.parametrize(
    ("path", "message"), [("nowhere:actor", "Cannot import"), ("os:getcwd", "must come from")]
)
def test_the_actor_is_looked_for_at_the_first_submit(path, message):
    runtime = runtime_of(actor=path)
    with pytest.raises(ConfigError, match=message):
        runtime.tasks.submit(tasks.echo, "log")
    runtime.close()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_retries": None}, "whole number"),
        ({"min_backoff": 5}, "retry="),
        ({"time_limt": 5}, "Did you mean 'time_limit'"),
        ({"broker": StubBroker(middleware=[])}, "Retries middleware"),
        ({"broker": None}, "set_broker"),
        ({"registry": ["myapp"]}, "FunctionRegistry"),
        ({"runtime": {"backends": {}}}, "Runtime"),
    ],
)
def test_a_bad_actor(options, message, monkeypatch):
    monkeypatch.setattr(dramatiq.broker, "global_broker", None)
    with pytest.raises(ConfigError, match=message):
        build_dispatch_actor(**{"broker": StubBroker(), **options})


def test_two_actors_need_two_names():
    broker = StubBroker()
    build_dispatch_actor(broker=broker)
    with pytest.raises(ConfigError, match="actor_name="):
        build_dispatch_actor(broker=broker)
    build_dispatch_actor(broker=broker, actor_name="second")
    assert broker.get_declared_actors() == {"taskferry_execute", "second"}


@pytest.mark.parametrize("queues", [["email", "sms"], " email, sms"])
def test_only_listed_queues_are_accepted(queues):
    broker = StubBroker()
    submit = runtime_of(actor=build_dispatch_actor(broker=broker, queues=queues)).tasks.submit
    submit(tasks.echo, "log", queue="sms")
    with pytest.raises(InvalidOption, match="Did you mean 'email'"):
        submit(tasks.echo, "log", queue="emails")
    with pytest.raises(InvalidOption, match="consumes the queue 'default'"):
        submit(tasks.echo, "log")
    assert {name: q.qsize() for name, q in broker.queues.items() if q.qsize()} == {"sms": 1}


def test_a_queue_that_the_broker_cannot_have():
    with pytest.raises(InvalidOption, match="reserves"):
        build_dispatch_actor(broker=StubBroker(), queues=["mail.DQ"])


def test_an_actor_with_another_store(rig):
    def actor(store):
        worker = store and rig.runtime(unreachable(), store=store)
        return build_dispatch_actor(broker=StubBroker(), runtime=worker)

    other = f"sqlite:///{rig.folder}/other.db"
    for ours, theirs in [(rig.store, None), (None, rig.store), (rig.store, other)]:
        runtime = rig.enter_context(runtime_of(actor=actor(theirs), store=ours))
        with pytest.raises(ConfigError, match="Give both the same 'store'"):
            runtime.tasks.submit(tasks.echo, "log")
        assert not ours or not runtime.jobs.list()
