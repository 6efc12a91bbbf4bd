import multiprocessing
import time

import pytest
from celery import Celery
from taskferry import BackendError, ConfigError, InvalidOption, Taskferry
from taskferry.testing.conformance.tasks import echo
from taskferry_celery import build_dispatch_task

from tests.celery.conftest import project_on
from tests.support.servers import RedisServer
from tests.support.servers.base import HOST, free_port


def runtime_of(app, **options):
    backend = {"factory": "celery", "app": app, **options}
    return Taskferry.from_mapping({"backends": {"main": backend}})


def waiting(project):
    with project.app.connection_for_read() as connection:
        return project.app.amqp.queues["default"](connection).queue_declare().message_count


def test_a_queue_that_no_worker_consumes_is_refused(project):
    with pytest.raises(InvalidOption, match="Did you mean 'other'"):
        project.submit(echo, "log", queue="ohter")


def test_a_large_map_arrives_whole(project):
    project.runtime.tasks.map(echo, ["log"] * 1234)
    assert waiting(project) == 1234


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_shares_no_connection(project):
    def submit():
        for _ in range(20):
            project.submit(echo, "log")

    submit()
    children = [multiprocessing.get_context("fork").Process(target=submit) for _ in range(3)]
    for child in children:
        child.start()
    submit()
    for child in children:
        child.join()
    submit()
    assert waiting(project) == 120


def test_an_outage_is_an_error_and_then_over(tmp_path):
    with RedisServer(password="hunter2") as server, project_on(server.url, tmp_path) as project:
        project.submit(echo, "log")
        server.stop()
        with pytest.raises(BackendError, match="refused") as caught:
            project.submit(echo, "log")
        assert "hunter2" not in str(caught.value)
        server.start()
        project.submit(echo, "log")
        assert waiting(project) == 2
        wrong = server.url.replace("hunter2", "hunter3")
        with project_on(wrong, tmp_path) as other, pytest.raises(BackendError, match="password"):
            other.submit(echo, "log")


def test_an_absent_rabbitmq_is_an_error(tmp_path):
    with (
        project_on(f"amqp://me:hunter2@{HOST}:{free_port()}//", tmp_path) as project,
        pytest.raises(BackendError, match="refused") as caught,
    ):
        project.submit(echo, "log")
    assert "hunter2" not in str(caught.value)


def test_wrong_settings_are_refused(project, tmp_path):
    for runtime, cause in [
        (runtime_of("time:sleep"), "Celery app"),
        (runtime_of(Celery(broker="memory://", set_as_current=False)), "build_dispatch_task"),
        (runtime_of(project.app, store=f"sqlite:///{tmp_path}/jobs.db"), "same 'store'"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            runtime.tasks.submit(echo, "log")
    for app, options, cause in [
        (project.app, {}, "already"),
        (project.app, {"max_retries": -1}, "max_retries"),
        (time, {}, "app first"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            build_dispatch_task(app, **options)
