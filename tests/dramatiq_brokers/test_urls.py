import subprocess
import sys
import traceback

import dramatiq
import pytest
from dramatiq.brokers.stub import StubBroker
from taskferry.model.errors import BackendError, ConfigError, InvalidOption
from taskferry_dramatiq.brokers import broker_from_url, transport_for

SECRET = "hunter2"


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("localhost:6379", "must be a URL"),
        ("reddis://:hunter2@localhost", "Did you mean 'redis'"),
        ("redis://user:hunter2", "no clear host"),
        ("redis://user:12/hunter2@localhost", "Percent-encode"),
        ("redis://user:hunter2#x@localhost", "Percent-encode"),
        ("redis://user:[hunter2]@localhost/jobs", "malformed|database number"),
        ("redis://:hunter2@localhost?colour=red", "colour"),
        ("redis://:hunter2@localhost?lease=soon", "not a duration"),
        ("amqp://user:hunter2@localhost?colour=red", "colour"),
        ("mongodb://user:hunter2@localhost?colour=red", "Unknown option"),
        ("mongodb://user:hunter2@localhost?lease=0", "between 1 and"),
        ("sqs://key:hunter2@us-east-1?prefx=a", "Did you mean 'prefix'"),
        ("sqs://key:hunter2@localhost:9324", "endpoint="),
        ("sqs://hunter2@us-east-1", "both"),
        ("ironmq://hunter2@localhost", "PROJECT_ID:TOKEN"),
        ("ironmq://project:hunter2@mq.invalid?tls=false", "loopback"),
        ("ironmq://project:hunter2@mq.invalid?lease=5", "between 30 and"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, complaint):
    with pytest.raises(ConfigError, match=complaint) as caught:
        broker_from_url(url)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_building_opens_no_socket_and_imports_only_its_own_library():
    program = """
import os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        os._exit(3)
sys.addaudithook(refuse)
del os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
from taskferry_dramatiq.brokers import broker_from_url
for url, library in [
    (" REDISS://localhost ", "redis"),
    ("amqps://localhost", "pika"),
    ("ironmq://project:token@localhost", "httpx"),
    ("sqs://eu-west-1", "boto3"),
    ("mongodb+srv://cluster.jobs.invalid/jobs", "pymongo"),
]:
    assert library not in sys.modules, library
    broker = broker_from_url(url)
    broker.declare_queue("default")
    assert library in sys.modules, library
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "taskferry_dramatiq.brokers.mongodb", raising=False)
    monkeypatch.setitem(sys.modules, "pymongo", None)
    with pytest.raises(ConfigError, match=r"\[mongodb\] extra"):
        broker_from_url("mongodb://localhost")


@pytest.mark.parametrize(
    ("url", "name"),
    [
        *[("redis://localhost", name) for name in ["", "1st", "a b", "a\n", "a.DQ", "a.msgs"]],
        ("amqp://localhost", "a" * 201),
        ("sqs://us-east-1", "a.b"),
        ("sqs://us-east-1", "a_dlq"),
        ("sqs://us-east-1?prefix=shop", "a" * 72),
    ],
)
def test_unusable_queue_names_are_refused(url, name):
    with pytest.raises(InvalidOption, match="cannot name a queue"):
        transport_for(broker_from_url(url)).check_queue(name)


def test_an_unknown_broker_is_sent_to_through_its_own_enqueue():
    broker = StubBroker()
    transport = transport_for(broker)
    transport.harden()
    message = dramatiq.Message("email", "job", (), {}, {})
    with pytest.raises(BackendError, match="QueueNotFound"):
        transport.send([message])
    broker.declare_queue("email")
    transport.send([message, message], 0)
    transport.send([message], 1000)
    assert [broker.queues[name].qsize() for name in ("email", "email.DQ")] == [2, 1]
    assert transport_for(broker) is transport
