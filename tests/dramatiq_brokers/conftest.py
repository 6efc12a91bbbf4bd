import contextlib
import secrets

import dramatiq
import pytest
from taskferry_dramatiq.brokers import broker_from_url, transport_for

SERVERS = {
    "redis": "redis_server",
    "rabbitmq": "rabbit_server",
    "sqs": "moto_server",
    "mongodb": "mongo_server",
    "ironmq": "iron_server",
}


def only(*engines):
    return pytest.mark.parametrize("rig", engines, indirect=True)


class Rig:
    """One engine's server, a queue of the test's own, and the means to run workers on it."""

    def __init__(self, engine, server, cleanup):
        self.engine = engine
        self.server = server
        self.queue = f"q{secrets.token_hex(4)}"
        self.cleanup = cleanup
        self.broker = self.connect()
        self.transport = transport_for(self.broker)

    def url(self, **options):
        url = self.server.broker_url if self.engine == "sqs" else self.server.url
        for name, value in options.items():
            url += f"{'&' if '?' in url else '?'}{name}={value}"
        return url

    def connect(self, url=None, **options):
        broker = broker_from_url(url or self.url(**options))
        self.cleanup.callback(broker.close)
        self.cleanup.callback(transport_for(broker).close)
        return broker

    def message(self, *args, **options):
        return dramatiq.Message(self.queue, "job", args, {}, options)

    def work(self, function, broker=None, threads=2, **options):
        """Run `function` as the actor `job`, in a worker in this process."""
        broker = broker or self.broker
        dramatiq.actor(function, actor_name="job", queue_name=self.queue, broker=broker, **options)
        worker = dramatiq.Worker(broker, worker_threads=threads, worker_timeout=50)
        worker.start()
        self.cleanup.callback(worker.stop, 5000)
        return worker

    def dead_letters(self):
        name = f"{self.queue}.XQ"
        match self.engine:
            case "redis":
                return self.broker.client.zcard(f"dramatiq:{name}")
            case "rabbitmq":
                return self.broker.get_queue_message_counts(self.queue)[2]
            case "sqs":
                return self.sqs_count(f"{self.queue}_dlq")
            case "mongodb":
                return self.collection().count_documents({"queue": name})
            case "ironmq":
                return len(self.server.queues.get(name, ()))

    def collection(self):
        import pymongo

        client = self.cleanup.enter_context(pymongo.MongoClient(self.server.url))
        return client.taskferry.taskferry_messages

    def sqs_count(self, name):
        client = self.broker.sqs.meta.client
        urls = client.list_queues(QueueNamePrefix=name).get("QueueUrls", [])
        return sum(
            int(value)
            for url in urls
            if url.endswith(name)
            for key, value in client.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])[
                "Attributes"
            ].items()
            if key.startswith("ApproximateNumberOfMessages")
        )


@pytest.fixture
def rig_for(monkeypatch):
    monkeypatch.setattr("dramatiq.worker.CONSUMER_RESTART_DELAY_SECS", 0.1)
    monkeypatch.setattr("dramatiq.worker.POST_PROCESS_MESSAGE_RETRY_DELAY_SECS", 0.1)

    def rig_for(engine, server):
        rig = Rig(engine, server, cleanup.enter_context(contextlib.ExitStack()))
        cleanup.callback(server.start)
        return rig

    with contextlib.ExitStack() as cleanup:
        yield rig_for


@pytest.fixture(params=SERVERS)
def rig(request, rig_for):
    return rig_for(request.param, request.getfixturevalue(SERVERS[request.param]))
