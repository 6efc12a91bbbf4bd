import psycopg

from tests.dramatiq import rig


class TestRedis(rig.DramatiqConformance):
    @staticmethod
    def place(request):
        url = request.getfixturevalue("redis_server").url
        return rig.with_options(url, namespace=rig.unique(), lease=2), rig.REAL_QUEUES


class TestRedisWithStore(TestRedis):
    stored = True


class TestRedisWithPostgres(TestRedisWithStore):
    @staticmethod
    def store(request, deployment):
        server = request.getfixturevalue("postgres_server")
        url = server.create_database()
        deployment.callback(server.drop_database, url)
        return url, lambda: psycopg.connect(url)
