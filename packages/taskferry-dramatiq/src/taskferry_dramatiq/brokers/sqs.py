"""Amazon SQS, on the `dramatiq-sqs` broker and in its message format.

    sqs://[ACCESS_KEY:SECRET_KEY@][REGION][?prefix=NAME&endpoint=URL&lease=120]

Credentials and the region default to boto3's usual sources. Percent-encode a '/' in the key as %2F.
`endpoint` is for a service that imitates SQS. The queue `email` is `PREFIX_email` on SQS, and its
dead letters are in `PREFIX_email_dlq`; both are created when first needed. A silent worker's
messages return after `lease` seconds. SQS itself takes back any message after 12 hours.
"""

import base64
import contextlib
import functools
import math
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import boto3  # type: ignore[import-untyped]
from botocore.config import Config  # type: ignore[import-untyped]
from botocore.exceptions import BotoCoreError, ClientError, NoRegionError  # type: ignore[import-untyped]
from dramatiq_sqs import SQSBroker  # type: ignore[import-untyped]
from taskferry.system import PerProcess

from taskferry_dramatiq.brokers.consumer import Lease
from taskferry_dramatiq.brokers.leasing import LeasingTransport
from taskferry_dramatiq.brokers.transport import MIB, batches
from taskferry_dramatiq.brokers.urls import BrokerURL

Entry = dict[str, Any]

_DEAD = "_dlq"
_DEFAULT_LEASE = 120
_LIBRARY_LEASE = 43_200
_ATTEMPTS = 4


class EntriesRefused(Exception):
    """SQS answered, but did not accept the whole batch."""


def from_url(url: BrokerURL) -> SQSBroker:
    prefix, endpoint = url.take("prefix"), url.take("endpoint")
    lease = url.take_lease(_DEFAULT_LEASE, longest=_LIBRARY_LEASE - 1)
    url.refuse_others("prefix", "endpoint", "lease")
    region = url.parts.netloc.rpartition("@")[2].lower()
    if not re.fullmatch(r"[a-z0-9-]*", region) or url.parts.path.strip("/"):
        raise ValueError("write sqs://REGION, and give any other address as ?endpoint=URL")
    if bool(url.user) != bool(url.password):
        raise ValueError("give both ACCESS_KEY:SECRET_KEY, or neither")
    if not re.fullmatch(r"[\w-]{0,60}", prefix, re.ASCII):
        raise ValueError("prefix takes at most 60 letters, digits, '_' and '-'")
    options = {
        "region_name": region or None,
        "endpoint_url": endpoint or None,
        "aws_access_key_id": url.user or None,
        "aws_secret_access_key": url.password or None,
        "config": Config(
            connect_timeout=5,
            read_timeout=30,
            max_pool_connections=50,
            retries={"mode": "standard", "total_max_attempts": 3},
        ),
    }
    try:
        return _LazyBroker(prefix, lease, options)
    except NoRegionError:
        raise ValueError("name a region, as in sqs://eu-west-1") from None


class _LazyBroker(SQSBroker):  # type: ignore[misc]
    """Looks for credentials on first use, since that can mean asking a metadata service."""

    def __init__(self, prefix: str, lease: int, options: dict[str, Any]) -> None:
        unused = {"aws_access_key_id": "unused", "aws_secret_access_key": "unused"}
        super().__init__(namespace=prefix or None, visibility_timeout=lease, **options | unused)
        del self.sqs
        self._options = options

    @functools.cached_property
    def sqs(self) -> Any:
        return boto3.session.Session().resource("sqs", **self._options)


class SQSTransport(LeasingTransport):
    engine = "SQS"
    broker: SQSBroker
    max_delay_ms = 900_000
    max_claim = 10
    _errors = (BotoCoreError, ClientError, EntriesRefused)

    def __init__(self, broker: SQSBroker) -> None:
        super().__init__(broker)
        self._prefix = f"{broker.namespace}_" if broker.namespace else ""
        self._longest_name = 80 - len(self._prefix + _DEAD)
        self._capacity = broker.max_message_size // 4 * 3  # Bodies travel as base64.
        # Leases are renewed, so a long one only delays recovery. The library's is 12 hours.
        lease = broker.visibility_timeout
        self.lease_seconds = lease if lease and lease < _LIBRARY_LEASE else _DEFAULT_LEASE
        self._client = PerProcess(self._connect)
        self._urls: dict[str, str] = {}

    def close(self) -> None:
        self._client.discard(lambda client: client.close())

    def put(self, queue: str, bodies: Sequence[bytes], delay_ms: int) -> None:
        delay = math.ceil(delay_ms / 1000)
        entries = (
            {"MessageBody": base64.b64encode(body).decode(), "DelaySeconds": delay}
            for body in bodies
        )
        self._send(queue, entries)

    def claim(self, queue: str, count: int, wait: float) -> list[Lease]:
        with self._queue_url(queue) as url:
            reply = self._client.get().receive_message(
                QueueUrl=url,
                MaxNumberOfMessages=count,
                VisibilityTimeout=self.lease_seconds,
                WaitTimeSeconds=min(int(wait), 20),
            )
        return [
            Lease(each["MessageId"], each["ReceiptHandle"], _decode(each["Body"]))
            for each in reply.get("Messages", ())
        ]

    def renew(self, queue: str, leases: Sequence[Lease]) -> None:
        operation = "change_message_visibility_batch"
        self._settle(operation, queue, leases, VisibilityTimeout=self.lease_seconds)

    def release(self, queue: str, leases: Sequence[Lease]) -> None:
        self._settle("change_message_visibility_batch", queue, leases, VisibilityTimeout=0)

    def delete(self, queue: str, leases: Sequence[Lease]) -> None:
        self._settle("delete_message_batch", queue, leases)

    def entomb(self, queue: str, body: bytes) -> None:
        encoded = base64.b64encode(body)
        # Foreign text was never base64, and may be too long to become so.
        fits = len(encoded) <= self.broker.max_message_size
        self._send(queue + _DEAD, [{"MessageBody": (encoded if fits else body).decode()}])

    def _broken_rule(self, name: str) -> str | None:
        if "." in name or name.endswith(_DEAD):
            return f"use no '.', and leave the ending {_DEAD} to dead letters"
        return super()._broken_rule(name)

    def _connect(self) -> Any:
        client = self.broker.sqs.meta.client
        client.close()  # Drops sockets inherited from a parent. The client opens new ones.
        return client

    @contextlib.contextmanager
    def _queue_url(self, queue: str) -> Iterator[str]:
        broker, client = self.broker, self._client.get()
        url = self._urls.get(queue)
        if url is None:
            retention = broker.dead_letter_retention if queue.endswith(_DEAD) else broker.retention
            url = self._urls[queue] = broker._get_or_create_sqs_queue(
                self._prefix + queue, message_retention_period=retention, tags=broker.tags
            ).url
        try:
            yield url
        except client.exceptions.QueueDoesNotExist:
            self._urls.pop(queue, None)
            raise

    def _send(self, queue: str, entries: Iterable[Entry]) -> None:
        for batch in batches(entries, 10, MIB, lambda entry: len(entry["MessageBody"])):
            if refused := self._call("send_message_batch", queue, batch):
                raise _refusal(refused)

    def _settle(self, operation: str, queue: str, leases: Sequence[Lease], **fields: int) -> None:
        entries = [{"ReceiptHandle": lease.receipt, **fields} for lease in leases]
        for start in range(0, len(entries), 10):
            # An entry that SQS blames on us has a receipt that is no longer valid.
            self._call(operation, queue, entries[start : start + 10])

    def _call(self, operation: str, queue: str, batch: Sequence[Entry]) -> list[Entry]:
        """Repeat the entries that failed through SQS's fault, and return the other failures."""
        pending = {str(index): entry for index, entry in enumerate(batch)}
        refused = []
        for attempt in range(_ATTEMPTS):
            time.sleep(0.1 * attempt)
            entries = [{"Id": id, **entry} for id, entry in pending.items()]
            with self._queue_url(queue) as url:
                reply = getattr(self._client.get(), operation)(QueueUrl=url, Entries=entries)
            failures = reply.get("Failed", ())
            refused += [failure for failure in failures if failure["SenderFault"]]
            passing = [failure for failure in failures if not failure["SenderFault"]]
            if not passing:
                return refused
            pending = {failure["Id"]: pending[failure["Id"]] for failure in passing}
        raise _refusal(passing)


def _refusal(failures: Sequence[Entry]) -> EntriesRefused:
    first = failures[0]
    return EntriesRefused(f"{len(failures)} in a batch: {first['Code']} {first.get('Message', '')}")


def _decode(body: str) -> bytes:
    try:
        return base64.b64decode(body, validate=True)
    except ValueError:
        return body.encode()
