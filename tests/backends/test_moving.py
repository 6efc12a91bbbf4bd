"""Several engines in one runtime, and the moves that need no draining."""

import pytest
from celery import Celery
from taskferry import State, Taskferry, UnsupportedCapability
from taskferry.testing.conformance import QUEUES, TASKS, tasks
from taskferry.testing.conformance.harness import Log
from taskferry_celery import build_dispatch_task

from tests.celery.conftest import project_on as celery_project
from tests.procrastinate.conftest import project_on as procrastinate_project
from tests.support.waiting import until


def test_routes_reach_each_engine_and_any_runtime_finds_the_jobs(
    postgres_server, redis_server, tmp_path
):
    with (
        procrastinate_project(postgres_server, tmp_path) as first,
        celery_project(redis_server.url, tmp_path, queues=None) as second,
    ):
        backends = {
            "celery": {"factory": "celery", "app": second.app},
            "procrastinate": {"factory": "procrastinate", "app": first.app},
            "sqlite": {"factory": "sqlite", "path": tmp_path / "jobs.db"},
        }
        mapping = {"backends": backends, "routes": [{"queue": n, "backend": n} for n in backends]}
        with Taskferry.from_mapping(mapping) as producer, Taskferry.from_mapping(mapping) as reader:
            found = {
                name: reader.get(producer.tasks.submit(tasks.echo, "log", queue=name).id)
                for name in backends
            }
            for name in ("procrastinate", "sqlite"):
                assert (found[name].info().queue, found[name].cancel()) == (name, State.CANCELLED)
            with pytest.raises(UnsupportedCapability, match="'celery' lacks the STATE"):
                found["celery"].status()


def test_a_worker_with_a_store_runs_the_jobs_of_both_earlier_setups(redis_server, tmp_path):
    log, path = Log(str(tmp_path / "log")), tmp_path / "jobs.db"
    with Taskferry.local(path, allowed_modules=[TASKS]) as plain:
        stored = plain.tasks.submit(tasks.echo, log.path, "stored")
    with celery_project(redis_server.url, tmp_path, store=f"sqlite:///{path}") as project:
        earlier = Celery(set_as_current=False, changes=dict(project.app.conf.changes))
        earlier.conf.broker_url = redis_server.url
        build_dispatch_task(earlier, queues=QUEUES)
        backend = {"factory": "celery", "app": earlier}
        with Taskferry.from_mapping({"backends": {"main": backend}}) as storeless:
            whole = storeless.tasks.submit(tasks.echo, log.path)
        project.start_worker()
        assert project.runtime.get(stored.id).result(60) == "stored"
        assert {event["id"] for event in until(lambda: log.events(least=2))} == {
            stored.id,
            whole.id,
        }
