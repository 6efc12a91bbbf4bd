"""`taskferry worker` on a backend that has only a broker's URL."""

import signal

import psutil
import pytest
from taskferry.testing.conformance import TASKS, tasks

from tests.dramatiq.rig import unique
from tests.support.servers import RedisServer
from tests.support.waiting import until

PASSWORD = "redis-s3cret-pw"


@pytest.fixture(scope="module")
def server():
    with RedisServer(password=PASSWORD) as server:
        yield server


@pytest.fixture
def launch(rig, server):
    def launch(*flags, **options):
        backend = {"factory": "dramatiq", "broker": f"{server.url}?namespace={unique()}", **options}
        mapping = {"backends": {"dq": backend}, "allowed_modules": [TASKS]}
        source = f"from taskferry import Taskferry\nruntime = Taskferry.from_mapping({mapping})"
        (rig.folder / "app.py").write_text(source)
        process = rig.spawn("taskferry", "--app", "app:runtime", "worker", *flags)
        return rig.runtime(backend["broker"], **options), process

    return launch


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def all_gone(processes):
    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return until(lambda: all(map(gone, processes)))


def test_a_signal_lets_jobs_finish(rig, launch):
    runtime, process = launch("--processes", "2")
    runtime.tasks.submit(tasks.hold, rig.log.path, queue="any")
    until(rig.log.events)
    others = family(process)
    assert not [each for each in others if PASSWORD in " ".join(each.cmdline())]
    process.send_signal(signal.SIGINT)
    until(lambda: "Shutting down" in rig.output())
    rig.log.release()
    assert process.wait(60) == 0
    assert rig.log.events("end")
    assert all_gone(others)
    assert PASSWORD not in rig.output()


@pytest.mark.parametrize("victim", ["launcher", "dramatiq"])
def test_a_kill_leaves_no_orphan(rig, launch, victim):
    runtime, process = launch("--processes", "1")
    runtime.tasks.submit(tasks.hold, rig.log.path)
    until(rig.log.events)
    others = family(process)
    (process if victim == "launcher" else next(p for p in others if p.children())).kill()
    assert process.wait(60) != 0
    assert all_gone(others)


def test_queues_and_grace_with_a_store(rig, launch):
    flags = "--processes", "1", "--threads", "2", "--queue", "email", "--grace", "0.2"
    runtime, process = launch(*flags, queues=["default", "email"], store=rig.store)
    elsewhere = runtime.tasks.submit(tasks.echo, rig.log.path)
    overrun = runtime.tasks.submit(tasks.hold, rig.log.path, queue="email")
    until(rig.log.events)
    process.terminate()
    assert process.wait(60) == 0
    assert (elsewhere.status(), overrun.status()) == ("queued", "queued")
    assert [event["id"] for event in rig.log.events()] == [overrun.id]


@pytest.mark.parametrize(
    ("options", "message"), [({}, "all jobs share one"), ({"queues": ["emails"]}, "Did you mean")]
)
def test_a_queue_that_the_broker_lacks(rig, launch, options, message):
    _, process = launch("--queue", "email", **options)
    assert process.wait(60) != 0
    assert message in " ".join(rig.output().split())
