import multiprocessing
import os
import threading
import time

import dramatiq
import pytest
from taskferry_dramatiq.brokers import transport_for

from tests.dramatiq_brokers.conftest import SERVERS, only
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class CurrentProxy(dramatiq.Middleware):
    def before_process_message(self, broker, message):
        CurrentProxy.message = message


def test_an_exhausted_message_becomes_a_dead_letter(rig):
    rig.transport.send([rig.message()])
    rig.work(lambda: 1 / 0, max_retries=0)
    until(lambda: rig.dead_letters() == 1)


@only("redis", "sqs", "mongodb", "ironmq")
def test_an_unreadable_message_becomes_a_dead_letter_and_the_rest_run(rig):
    if rig.engine == "redis":
        rig.broker.do_enqueue(rig.queue, "id", b"\xff nonsense")
    else:
        rig.transport.put(rig.queue, [b"\xff nonsense"], 0)
    rig.transport.send([rig.message()])
    done = threading.Event()
    rig.work(lambda: done.set())
    until(lambda: done.is_set() and rig.dead_letters() == 1)


def test_a_forgotten_message_is_not_delivered_again_and_leaves_one_dead_letter(rig):
    rig.transport.send([rig.message()])
    rig.broker.add_middleware(CurrentProxy())
    held = []

    def job():
        message = CurrentProxy.message
        held.append(rig.transport.forget(message))
        rig.transport.entomb(rig.queue, message.encode())
        raise ZeroDivisionError

    worker = rig.work(job, max_retries=0)
    until(lambda: held)
    worker.stop()
    assert (held, until(rig.dead_letters)) == ([True], 1)


def test_a_live_worker_keeps_its_message_past_the_lease(request, rig_for):
    """Every engine with a lease is tried at once, since there is nothing to do but wait."""
    engines = ["redis", "sqs", "mongodb", "ironmq"]
    rigs = [rig_for(each, request.getfixturevalue(SERVERS[each])) for each in engines]
    starts, finish = [], threading.Event()

    def job(engine):
        starts.append(engine)
        finish.wait(60)

    for rig in rigs:
        rig.work(job, rig.connect(lease=3))
        rig.transport.send([rig.message(rig.engine)])
    until(lambda: len(starts) >= len(rigs))
    time.sleep(4)
    finish.set()
    assert sorted(starts) == sorted(engines)


@only("redis", "rabbitmq", "mongodb", "ironmq")
def test_a_worker_carries_on_after_its_queue_is_deleted(rig):
    seen = []
    rig.transport.send([rig.message("before")])
    rig.work(lambda when: seen.append(when))
    until(lambda: seen)
    match rig.engine:
        case "redis":
            rig.broker.flush(rig.queue)
        case "rabbitmq":
            rig.broker.channel.queue_delete(rig.queue)
        case "mongodb":
            rig.collection().drop()
        case "ironmq":
            del rig.server.queues[rig.queue]
    rig.transport.send([rig.message("after")])
    until(lambda: seen == ["before", "after"])


@only("redis", "rabbitmq", "mongodb", "ironmq")
def test_running_waiting_and_delayed_messages_all_outlast_a_server_crash(rig, caplog):
    options = {"serverSelectionTimeoutMS": 200} if rig.engine == "mongodb" else {}
    started, crashed, done = threading.Event(), threading.Event(), set()

    def job(name):
        if name == "retried" and not started.is_set():
            started.set()
            crashed.wait(60)
            raise dramatiq.Retry(delay=0)
        done.add(name)

    rig.transport.send([rig.message("delayed")], 1000)
    rig.transport.send([rig.message("retried"), rig.message("waiting")])
    if rig.engine == "ironmq":
        options["lease"] = 2  # A reply that the crash cuts off leaves its messages reserved.
    rig.work(job, rig.connect(**options), threads=1)
    until(started.is_set)
    rig.server.kill()
    crashed.set()
    until(lambda: "A retry is waiting" in caplog.text)
    rig.server.start()
    until(lambda: "retried" in done)
    rig.transport.send([rig.message("after")])
    until(lambda: done == {"delayed", "retried", "waiting", "after"}, timeout=90)
    assert "s3cret" not in caplog.text


@only("redis")
def test_a_forked_redis_worker_is_not_kept_alive_by_its_parent(rig):
    broker = rig.connect(lease=1)

    def die_in_a_job():
        rig.work(lambda: os._exit(0), broker)
        threading.Event().wait(60)

    rig.transport.send([rig.message()])
    child = multiprocessing.get_context("fork").Process(target=die_in_a_job)
    child.start()
    child.join()
    again = threading.Event()
    rig.work(lambda: again.set(), broker)
    until(again.is_set)


@only("sqs")
def test_an_sqs_worker_carries_on_after_the_service_and_its_queue_vanish(rig):
    seen = []
    rig.transport.send([rig.message("before")])
    rig.work(lambda when: seen.append(when))
    until(lambda: seen and rig.sqs_count(rig.queue) == 0)
    rig.server.kill()
    rig.server.start()
    transport_for(rig.connect()).send([rig.message("after")])
    until(lambda: seen == ["before", "after"])


@only("sqs")
def test_a_backoff_past_the_longest_delay_goes_in_hops(rig):
    rig.transport.max_delay_ms = 1000
    runs = []

    def job():
        runs.append(time.time())
        if len(runs) == 1:
            raise dramatiq.Retry(delay=1500)

    rig.transport.send([rig.message()])
    rig.work(job)
    until(lambda: len(runs) == 2 and rig.sqs_count(rig.queue) == 0)
    assert runs[1] - runs[0] >= 1.499


@only("sqs")
def test_sqs_takes_a_backoff_of_hours(rig):
    rig.broker.enqueue(rig.message(), delay=3 * 3_600_000)
    assert rig.sqs_count(rig.queue) == 1


@only("rabbitmq")
def test_a_job_from_a_lost_connection_cannot_acknowledge_another_message(rig):
    rig.transport.send([rig.message()])
    lost = rig.broker.consume(rig.queue, timeout=50)
    stale = until(lambda: next(lost))
    lost.close()
    current = rig.broker.consume(rig.queue, timeout=50)
    until(lambda: next(current))
    current.ack(stale)
    current.close()
    until(lambda: rig.broker.get_queue_message_counts(rig.queue)[0] == 1)


@only("mongodb", "ironmq")
def test_competing_workers_never_share_a_message(rig):
    seen = []
    rig.transport.send([rig.message(number) for number in range(1000)])
    workers = [rig.work(lambda number: seen.append(number), rig.connect()) for _ in range(3)]
    until(lambda: len(seen) >= 1000)
    for worker in workers:
        worker.stop()
    assert sorted(seen) == list(range(1000))
    assert rig.transport.claim(rig.queue, 1, 0) == []


@only("mongodb", "ironmq")
def test_a_superseded_lease_changes_nothing(rig):
    transport = rig.transport
    transport.send([rig.message()])
    old = transport.claim(rig.queue, 1, 0)
    transport.release(rig.queue, old)
    new = transport.claim(rig.queue, 1, 0)
    transport.release(rig.queue, old)
    transport.delete(rig.queue, old)
    assert transport.claim(rig.queue, 1, 0) == []
    transport.release(rig.queue, new)
    assert len(transport.claim(rig.queue, 1, 0)) == 1


@only("mongodb")
def test_a_worker_held_up_by_a_slow_job_gives_back_its_large_claim(rig):
    finish, seen = threading.Event(), []

    def job(number):
        if number == 100:
            finish.wait(60)
        seen.append(number)

    rig.transport.send([rig.message(number) for number in range(300)])
    rig.work(job, threads=1)
    until(lambda: len(seen) == 100)
    rig.work(lambda number: seen.append(number), rig.connect())
    until(lambda: len(seen) == 298)  # Dramatiq prefetches two messages for each thread.
    finish.set()
    until(lambda: sorted(seen) == list(range(300)))


@only("mongodb")
def test_mongodb_claims_read_only_the_documents_they_take(rig):
    rig.transport.send([rig.message()] * 50, 60_000)
    rig.transport.send([rig.message()] * 50)
    database = rig.collection().database
    database.command("profile", 2)
    assert len(rig.transport.claim(rig.queue, 5, 0)) == 5
    database.command("profile", 0)
    assert max(entry.get("docsExamined", 0) for entry in database.system.profile.find()) == 5
