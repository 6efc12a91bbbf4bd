"""Jobs that outlast the time that RabbitMQ allows for an acknowledgement."""

import threading
import time

import dramatiq
import pytest

from tests.support.servers import RabbitServer
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

TIMEOUT = 3


class ImpatientRabbit(RabbitServer):
    def _spawn(self, *command, env=None):
        if env:
            limits = f" -rabbit consumer_timeout {TIMEOUT * 1000} channel_tick_interval 100"
            env["RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS"] += limits
        super()._spawn(*command, env=env)


@pytest.fixture(scope="module")
def server():
    with ImpatientRabbit() as server:
        yield server


@pytest.fixture
def rig(server, rig_for):
    rig = rig_for("rabbitmq", server)
    rig.transport.renew_after = 0.3
    return rig


def counts(rig):
    """Messages that are ready, delayed and dead."""
    return rig.broker.get_queue_message_counts(rig.queue)


def test_long_jobs_run_once_and_their_worker_takes_no_more(rig, rig_for, caplog):
    starts, finish = [], threading.Event()

    def job(number):
        starts.append(number)
        finish.wait(60)
        if number == 0:
            raise ZeroDivisionError

    rig.transport.send([rig.message(number) for number in range(20)])
    worker = rig.work(job, max_retries=0)
    until(lambda: len(starts) == 2)

    # Dramatiq's own consumer loses a message that it takes at the same time.
    control = rig_for("rabbitmq", rig.server)
    control.transport.send([control.message()])
    stock = control.transport.stock_consume(control.queue, 1, 50)
    with pytest.raises(dramatiq.ConnectionClosed, match="timed out"):
        until(lambda: next(stock) and False)
    stock.connection.close()

    assert counts(rig) == (16, 0, 0)
    finish.set()
    until(lambda: len(starts) >= 20)
    worker.stop()
    assert sorted(starts) == list(range(20))
    assert until(lambda: counts(rig)[2] and counts(rig)) == (0, 0, 1)
    assert "connection error" not in caplog.text


def test_a_renewed_message_returns_unchanged_when_its_worker_is_lost(rig, monkeypatch):
    monkeypatch.setattr("taskferry_dramatiq.brokers.rabbitmq_consumer._COPY_TTL_MS", 1000)
    rig.transport.send([rig.message(["as sent"])])
    for _ in range(2):
        consumer = rig.broker.consume(rig.queue, timeout=50)
        message = until(lambda consumer=consumer: next(consumer))
        assert message.args[0].pop() == "as sent"
        leave_at = time.monotonic() + 2 * rig.transport.renew_after
        while time.monotonic() < leave_at:
            assert next(consumer) is None
        consumer.close()
