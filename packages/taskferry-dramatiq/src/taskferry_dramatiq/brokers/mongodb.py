"""A Dramatiq broker on MongoDB.

    mongodb://[USER:PASSWORD@]HOST[:PORT][,...][/DATABASE][?collection=taskferry_messages&lease=60]

`mongodb+srv://` works too. The database defaults to `taskferry`. Other options go to pymongo.

A message is one document, which can be claimed once its `due` time has passed. A claim moves `due`
to the end of the lease, so delays and lost workers need no sweeping; the machines' clocks must
agree to well within `lease` seconds. Dead letters stay for a week, with the queue `NAME.XQ`.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

import dramatiq
import pymongo
from bson import ObjectId
from dramatiq.common import current_millis, xq_name
from pymongo.collection import Collection
from pymongo.errors import PyMongoError
from pymongo.uri_parser import parse_uri
from taskferry.system import PerProcess

from taskferry_dramatiq.brokers.consumer import Lease
from taskferry_dramatiq.brokers.leasing import LeasingBroker, LeasingTransport
from taskferry_dramatiq.brokers.transport import DAY_MS, MIB
from taskferry_dramatiq.brokers.urls import BrokerURL

Document = dict[str, Any]

_ORDER = [("due", 1), ("_id", 1)]
_INDEXES = [
    pymongo.IndexModel([("queue", 1), *_ORDER]),
    pymongo.IndexModel("died", sparse=True, expireAfterSeconds=7 * 86_400),
]

# A claim stops growing once it holds this much.
_CLAIM_BYTES = 16 * MIB


def from_url(url: BrokerURL) -> dramatiq.Broker:
    broker = LeasingBroker()
    broker.taskferry_transport = MongoTransport(broker, url)
    return broker


class MongoTransport(LeasingTransport):
    engine = "MongoDB"
    max_delay_ms = 100 * 366 * DAY_MS
    max_claim = 500
    _capacity = 16 * MIB - 1024
    _errors = (PyMongoError,)

    def __init__(self, broker: dramatiq.Broker, url: BrokerURL) -> None:
        super().__init__(broker)
        self.lease_seconds = url.take_lease(60)
        self._name = url.take("collection", "taskferry_messages")
        self._url_secrets = url.secrets
        self._url = url.with_defaults(
            w="majority",
            journal="true",
            serverSelectionTimeoutMS=5000,
            connectTimeoutMS=5000,
            socketTimeoutMS=30_000,
        )
        try:
            # Reading an SRV address would look it up.
            if url.scheme == "mongodb":
                parse_uri(self._url)
        except PyMongoError as error:
            raise ValueError(error) from None
        self._durable = PerProcess(self._connect)
        # Losing a claim or an outcome only repeats a job, so those need not wait for the disk.
        self._quick = PerProcess(self._prepare_for_claims)

    def close(self) -> None:
        self._quick.discard(lambda messages: None)
        self._durable.discard(lambda messages: messages.database.client.close())

    def put(self, queue: str, bodies: Sequence[bytes], delay_ms: int) -> None:
        due = current_millis() + delay_ms
        documents = [{"queue": queue, "due": due, "body": body} for body in bodies]
        self._durable.get().insert_many(documents)

    def claim(self, queue: str, count: int, wait: float) -> list[Lease]:
        messages = self._quick.get()
        while True:
            now = current_millis()
            is_due = {"due": {"$lte": now}}
            bodies = self._read({"queue": queue, **is_due}, count)
            if not bodies:
                return []
            token = ObjectId()
            chosen = {"_id": {"$in": list(bodies)}}
            # Each document is updated atomically, and only if it is still due: one claimer wins.
            lease = {"$set": {"due": self._lease_end(), "token": token}}
            won = messages.update_many(chosen | is_due, lease).modified_count
            if won == len(bodies):
                return [Lease(id, token, body) for id, body in bodies.items()]
            if won:
                mine = set(messages.distinct("_id", chosen | {"token": token}))
                return [Lease(id, token, body) for id, body in bodies.items() if id in mine]

    def renew(self, queue: str, leases: Sequence[Lease]) -> None:
        self._quick.get().update_many(_held(leases), {"$set": {"due": self._lease_end()}})

    def release(self, queue: str, leases: Sequence[Lease]) -> None:
        self._quick.get().update_many(_held(leases), {"$set": {"due": 0}, "$unset": {"token": 1}})

    def delete(self, queue: str, leases: Sequence[Lease]) -> None:
        self._quick.get().delete_many(_held(leases))

    def entomb(self, queue: str, body: bytes) -> None:
        dead = {"queue": xq_name(queue), "died": datetime.now(UTC), "body": body}
        self._durable.get().insert_one(dead)

    def _secrets(self) -> Iterable[str | None]:
        return self._url_secrets

    def _connect(self) -> Collection[Document]:
        client: pymongo.MongoClient[Document] = pymongo.MongoClient(self._url, connect=False)
        database = client.get_default_database("taskferry")
        return database.get_collection(self._name, read_preference=pymongo.ReadPreference.PRIMARY)

    def _prepare_for_claims(self) -> Collection[Document]:
        messages = self._durable.get().with_options(write_concern=pymongo.WriteConcern(w=1))
        messages.create_indexes(_INDEXES)
        return messages

    def _read(self, query: Document, count: int) -> dict[Any, bytes]:
        bodies = {}
        size = 0
        find = self._quick.get().find
        with find(query, ["body"], sort=_ORDER, limit=count, batch_size=count + 1) as cursor:
            for document in cursor:
                body = document.get("body")
                bodies[document["_id"]] = body = body if isinstance(body, bytes) else b""
                size += len(body)
                if size > _CLAIM_BYTES:
                    break
        return bodies

    def _lease_end(self) -> int:
        return current_millis() + self.lease_seconds * 1000


def _held(leases: Sequence[Lease]) -> Document:
    """Matches these messages, except any that someone else has claimed since."""
    tokens = {lease.receipt for lease in leases}
    return {"_id": {"$in": [lease.id for lease in leases]}, "token": {"$in": list(tokens)}}
