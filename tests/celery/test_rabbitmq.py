import pytest
from taskferry import BackendError, Retry, UnsupportedCapability
from taskferry.testing.conformance.tasks import echo, fail

from tests.celery.conftest import CeleryConformance, project_on
from tests.support.waiting import until


class TestCeleryOnRabbitMQ(CeleryConformance):
    server = "rabbit_server"


class TestCeleryOnRabbitMQWithStore(CeleryConformance):
    server = "rabbit_server"
    with_store = True


def test_a_deleted_queue_loses_no_job(rabbit_server, tmp_path):
    with project_on(rabbit_server.url, tmp_path) as project:
        project.submit(echo, "log")
        with project.app.connection_for_write() as connection:
            queue = project.app.amqp.queues["default"](connection)
            queue.delete()
            project.submit(echo, "log")
            assert queue.queue_declare().message_count == 1


def test_a_refused_message_is_an_error(rabbit_server, tmp_path):
    with project_on(rabbit_server.url, tmp_path) as project:
        full = {"x-max-length": 0, "x-overflow": "reject-publish"}
        project.app.amqp.queues["default"].queue_arguments = full
        with pytest.raises(BackendError):
            project.submit(echo, "log")


def test_a_wrong_password_is_an_error(rabbit_server, tmp_path):
    url = rabbit_server.url.replace(rabbit_server.password, "hunter2")
    with (
        project_on(url, tmp_path) as project,
        pytest.raises(BackendError, match="ACCESS_REFUSED") as caught,
    ):
        project.submit(echo, "log")
    assert "hunter2" not in str(caught.value)


def test_quorum_queues_work_but_refuse_a_delay_that_would_block_workers(
    rabbit_server, tmp_path, log
):
    settings = {"task_queues": None, "task_default_queue_type": "quorum"}
    with project_on(rabbit_server.url, tmp_path, queues=None, settings=settings) as project:
        with pytest.raises(UnsupportedCapability, match="store"):
            project.submit(echo, log.path, delay="1h")
        project.submit(fail, log.path, 1, delay=0.1, retry=Retry(delay=0.1))
        project.start_worker()
        until(lambda: log.events(least=2), 60)
