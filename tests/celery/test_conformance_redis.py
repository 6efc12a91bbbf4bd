from tests.celery.conftest import CeleryConformance


class TestCeleryOnRedis(CeleryConformance):
    server = "redis_server"


class TestCeleryOnRedisWithStore(CeleryConformance):
    server = "redis_server"
    with_store = True
