from tests.celery.conftest import CeleryConformance


class TestCeleryOnRabbitMQ(CeleryConformance):
    server = "rabbit_server"


class TestCeleryOnRabbitMQWithStore(CeleryConformance):
    server = "rabbit_server"
    with_store = True
