import multiprocessing
import traceback
from concurrent.futures import ThreadPoolExecutor

import dramatiq
import pytest
from dramatiq.brokers.rabbitmq import RabbitmqBroker
from dramatiq.brokers.redis import RedisBroker
from dramatiq_sqs import SQSBroker
from taskferry.model.errors import BackendError, PayloadTooLarge, UnsupportedCapability
from taskferry_dramatiq.brokers import transport_for

from tests.dramatiq_brokers.conftest import only
from tests.support.servers import MotoServer
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture
def strict_moto(monkeypatch):
    """It checks credentials, and knows none."""
    monkeypatch.setenv("INITIAL_NO_AUTH_ACTION_COUNT", "0")
    with MotoServer() as server:
        yield server


def users_broker(rig):
    """A broker as a user would build it, untouched by Taskferry."""
    match rig.engine:
        case "redis":
            broker = RedisBroker(url=rig.server.url, namespace="shop")
        case "rabbitmq":
            broker = RabbitmqBroker(url=rig.server.url, max_priority=5)
        case "sqs":
            broker = SQSBroker(endpoint_url=rig.server.url, namespace="shop")
    rig.cleanup.callback(broker.close)
    rig.cleanup.callback(transport_for(broker).close)
    return broker


def refusal(transport, message):
    with pytest.raises(BackendError, match="Could not send") as caught:
        transport.send([message])
    return "".join(traceback.format_exception(caught.value))


def test_threads_and_forks_send_each_message_once(rig):
    def send(start):
        rig.transport.send([rig.message(number) for number in range(start, start + 12)])

    send(0)
    child = multiprocessing.get_context("fork").Process(target=send, args=[12])
    child.start()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(send, [24, 36, 48]))
    child.join()
    seen = []
    rig.work(lambda number: seen.append(number))
    until(lambda: len(seen) >= 60)
    assert sorted(seen) == list(range(60))


@only("redis", "rabbitmq", "mongodb", "ironmq")
def test_a_bulk_send_larger_than_a_batch_keeps_its_order(rig):
    rig.transport.send([rig.message(number) for number in range(1010)])
    consumer = rig.broker.consume(rig.queue, prefetch=2000, timeout=50)
    received = [until(lambda: next(consumer)) for _ in range(1010)]
    for message in received:
        consumer.ack(message)
    consumer.close()
    assert [message.args[0] for message in received] == list(range(1010))


@only("redis", "rabbitmq", "sqs")
def test_a_stock_worker_reads_what_is_sent_through_a_users_broker(rig):
    transport = transport_for(users_broker(rig))
    transport.send([rig.message("now")])
    transport.send([rig.message("later")], 50)
    seen = []
    rig.work(lambda when: seen.append(when), users_broker(rig))
    until(lambda: sorted(seen) == ["later", "now"])


@only("redis", "rabbitmq", "sqs")
def test_a_users_hardened_broker_retries_and_keeps_its_middleware(rig):
    class Recorder(dramatiq.Middleware):
        def before_enqueue(self, broker, message, delay):
            message.options["trace"] = "abc"

    broker = users_broker(rig)
    broker.add_middleware(Recorder())
    broker.add_middleware(dramatiq.middleware.CurrentMessage())
    transport_for(broker).harden()
    traces = []

    def job():
        traces.append(dramatiq.middleware.CurrentMessage.get_current_message().options["trace"])
        if len(traces) == 1:
            raise dramatiq.Retry(delay=0)

    transport_for(broker).send([rig.message()])
    rig.work(job, broker)
    until(lambda: traces == ["abc", "abc"])


def test_a_delay_past_the_limit_is_refused(rig):
    with pytest.raises(UnsupportedCapability, match="`store`"):
        rig.transport.send([rig.message()], rig.transport.max_delay_ms + 1)


@only("rabbitmq", "sqs", "mongodb", "ironmq")
def test_the_size_limit_is_exact_and_checked_before_anything_is_written(rig):
    room = rig.transport.max_bytes - len(rig.message("").encode())
    with pytest.raises(PayloadTooLarge, match="bytes"):
        rig.transport.send([rig.message("small"), rig.message("x" * (room + 1))])
    rig.transport.send([rig.message("x" * room)] * 2)
    sizes = []
    rig.work(lambda text: sizes.append(len(text)))
    assert until(lambda: len(sizes) > 1 and sizes) == [room, room]


@only("ironmq")
def test_a_traceback_cannot_push_a_retry_past_the_size_limit(rig):
    runs = []

    def job():
        runs.append(1)
        if len(runs) == 1:
            raise dramatiq.Retry("x" * 100_000, delay=0)

    rig.transport.send([rig.message()])
    rig.work(job)
    until(lambda: len(runs) == 2)


@only("redis", "rabbitmq", "mongodb", "ironmq")
def test_wrong_credentials_are_a_backend_error_that_hides_them(rig):
    scheme, _, rest = rig.url().partition("://")
    password = "wrong-s3cret"
    url = f"{scheme}://project:{password}@{rest.rpartition('@')[2]}"
    assert password not in refusal(transport_for(rig.connect(url)), rig.message())


def test_sqs_reports_wrong_credentials_and_hides_them(strict_moto, rig_for):
    rig = rig_for("sqs", strict_moto)
    text = refusal(rig.transport, rig.message())
    assert "ClientError" in text
    assert strict_moto.secret_key not in text


@only("rabbitmq")
def test_rabbitmq_declares_a_deleted_queue_again(rig):
    rig.transport.send([rig.message()])
    rig.broker.channel.queue_delete(rig.queue)
    rig.transport.send([rig.message()])
    until(lambda: rig.broker.get_queue_message_counts(rig.queue)[0] == 1)


@only("rabbitmq")
def test_hardening_turns_on_confirms_even_after_a_channel_was_opened(rig):
    broker = users_broker(rig)
    broker.enqueue(rig.message())
    broker.channel.queue_delete(rig.queue)
    transport_for(broker).harden()
    broker.enqueue(rig.message())
    until(lambda: broker.get_queue_message_counts(rig.queue)[0] == 1)


@only("sqs")
def test_sqs_reports_a_deleted_queue_and_then_makes_it_again(rig):
    rig.transport.send([rig.message()])
    rig.broker.sqs.get_queue_by_name(QueueName=rig.queue).delete()
    assert "does not exist" in refusal(rig.transport, rig.message())
    rig.transport.send([rig.message()])
    assert rig.sqs_count(rig.queue) == 1


@only("sqs")
@pytest.mark.parametrize("our_fault", [False, True])
def test_sqs_entries_that_fail_are_sent_again_or_reported(rig, monkeypatch, our_fault):
    client = rig.broker.sqs.meta.client
    send_batch = client.send_message_batch

    def drop_the_last(QueueUrl, Entries):
        monkeypatch.setattr(client, "send_message_batch", send_batch)
        failure = {"Id": Entries[-1]["Id"], "SenderFault": our_fault, "Code": "Hiccup"}
        return send_batch(QueueUrl=QueueUrl, Entries=Entries[:-1]) | {"Failed": [failure]}

    monkeypatch.setattr(client, "send_message_batch", drop_the_last)
    messages = [rig.message(number) for number in range(12)]
    if our_fault:
        with pytest.raises(BackendError, match="Hiccup"):
            rig.transport.send(messages)
    else:
        rig.transport.send(messages)
        assert rig.sqs_count(rig.queue) == 12
