import secrets
import sqlite3
import time

import pytest
from taskferry.testing.conformance import QUEUES, Conformance, tasks

from tests.support.projects import Project
from tests.support.waiting import until

# Each project has keys and queues of its own, because the servers are shared.
APP = """
from celery import Celery
from kombu import Queue

app = Celery(broker={url!r}, set_as_current=False)
app.conf.task_default_queue = "{own}"
app.conf.task_queues = [Queue(f"{own}.{{name}}", alias=name) for name in {queues!r}]
app.conf.broker_transport_options = {transport!r}
app.conf.worker_enable_remote_control = False
app.conf.worker_lost_wait = 0.5
app.conf.update({settings!r})
"""
COMMAND = (
    "celery --app {module}:app worker --concurrency 4 --loglevel INFO "
    "--without-gossip --without-mingle --without-heartbeat"
)


def project_on(url, folder, *, queues=QUEUES, settings=None, extra="", **options):
    own = f"celery-{secrets.token_hex(4)}"
    # With a store, a dead worker's jobs must return without waiting for the broker.
    transport = {} if options.get("store") else {"visibility_timeout": 3}
    if url.startswith("redis"):
        transport |= {
            "global_keyprefix": own,
            "unacked_restore_interval": 0.5,
            "unacked_restore_throttle": 1,
            # A worker may be killed while it holds this lock.
            "unacked_mutex_expire": 1,
        }
    source = APP.format(
        url=url, own=own, queues=queues or (), transport=transport, settings=settings or {}
    )
    return Project(
        folder, "celery", source + extra, COMMAND, queues=queues, max_retries=3, **options
    )


def see_a_later_job_through(project, log, delay=None):
    marker = log.beside(time.monotonic_ns())
    project.submit(tasks.echo, marker.path, delay=delay)
    until(marker.events, 60)


class CeleryConformance(Conformance):
    server: str
    with_store = False

    @pytest.fixture(scope="class")
    @classmethod
    def deployment(cls, request, tmp_path_factory):
        folder = tmp_path_factory.mktemp("project")
        path = folder / "jobs.db"
        store = f"sqlite:///{path}" if cls.with_store else None
        with project_on(request.getfixturevalue(cls.server).url, folder, store=store) as project:
            yield project.deployment(lambda: sqlite3.connect(path, timeout=30))


@pytest.fixture
def project(redis_server, tmp_path):
    with project_on(redis_server.url, tmp_path) as project:
        yield project
