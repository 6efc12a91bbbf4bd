"""A Dramatiq broker on IronMQ's v3 HTTP API. It has been tested against a stand-in only.

    ironmq://PROJECT_ID:TOKEN@HOST[:PORT][?lease=60&tls=false]

`tls=false`, and a lease under IronMQ's minimum of 30 seconds, are for a loopback host only. A
silent worker's messages return after `lease` seconds. Dead letters go to the queue `NAME.XQ`.
"""

import contextlib
import ipaddress
import math
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any
from urllib.parse import quote

import dramatiq
import httpx
from dramatiq.common import xq_name
from taskferry.system import PerProcess

from taskferry_dramatiq.brokers.consumer import Lease
from taskferry_dramatiq.brokers.leasing import LeasingBroker, LeasingTransport
from taskferry_dramatiq.brokers.transport import batches
from taskferry_dramatiq.brokers.urls import BrokerURL

# The reservation has expired, or the message is gone.
_LOST = (403, 404)

# Longer than the longest delay, which the default of a week is not.
_RETENTION_SECONDS = 30 * 86_400

# Bodies are text. This encoding carries any bytes, and leaves Dramatiq's ASCII JSON as it is.
_TEXT = "latin-1"

_SWITCH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def from_url(url: BrokerURL) -> dramatiq.Broker:
    broker = LeasingBroker()
    broker.taskferry_transport = IronTransport(broker, url)
    return broker


class IronTransport(LeasingTransport):
    engine = "IronMQ"
    max_claim = 100
    _capacity = 64 * 1024
    _errors = (httpx.HTTPError,)

    def __init__(self, broker: dramatiq.Broker, url: BrokerURL) -> None:
        super().__init__(broker)
        host = url.parts.hostname
        if not (host and url.user and url.password) or url.parts.path.strip("/"):
            raise ValueError("write ironmq://PROJECT_ID:TOKEN@HOST")
        if not re.fullmatch(r"[!-~]+", url.password):
            raise ValueError("the token has spaces or other characters that no token has")
        self._local = _is_loopback(host)
        self.lease_seconds = url.take_lease(60, 1 if self._local else 30, 86_400)
        tls = _SWITCH.get(url.take("tls", "true").lower())
        url.refuse_others("lease", "tls")
        if tls is None or not (tls or self._local):
            raise ValueError("tls must be true, or false for a loopback host only")
        origin = httpx.URL(scheme="https" if tls else "http", host=host, port=url.parts.port)
        self._base = f"{origin}/3/projects/{quote(url.user, safe='')}/queues/"
        self._token = url.password
        self._client = PerProcess(self._connect)
        self._created: set[str] = set()

    def close(self) -> None:
        self._client.discard(httpx.Client.close)

    def put(self, queue: str, bodies: Sequence[bytes], delay_ms: int) -> None:
        if queue not in self._created:
            settings = {"queue": {"message_expiration": _RETENTION_SECONDS}}
            self._request("PUT", queue, settings, allow=[409])
            self._created.add(queue)
        delay = math.ceil(delay_ms / 1000)
        for batch in batches(bodies, 100, self._capacity, len):
            messages = [{"body": body.decode(_TEXT), "delay": delay} for body in batch]
            try:
                self._request("POST", f"{queue}/messages", {"messages": messages})
            except httpx.HTTPError:
                self._created.discard(queue)
                raise

    def claim(self, queue: str, count: int, wait: float) -> list[Lease]:
        terms = {"n": count, "timeout": self.lease_seconds, "wait": min(int(wait), 20)}
        reply = self._request("POST", f"{queue}/reservations", terms, allow=[404])
        return [
            Lease(each["id"], each["reservation_id"], each["body"].encode(_TEXT, "replace"))
            for each in (reply.json()["messages"] if reply.is_success else ())
        ]

    def renew(self, queue: str, leases: Sequence[Lease]) -> None:
        for lease in leases:
            reply = self._act("POST", queue, lease, "/touch", timeout=self.lease_seconds)
            if reply.is_success:
                lease.receipt = reply.json()["reservation_id"]

    def release(self, queue: str, leases: Sequence[Lease]) -> None:
        for lease in leases:
            self._act("POST", queue, lease, "/release", delay=0)

    def delete(self, queue: str, leases: Sequence[Lease]) -> None:
        # No batch is ever empty, which IronMQ could take as an order to clear the queue.
        for start in range(0, len(leases), 100):
            batch = leases[start : start + 100]
            ids = [{"id": lease.id, "reservation_id": lease.receipt} for lease in batch]
            if self._request("DELETE", f"{queue}/messages", {"ids": ids}, allow=_LOST).is_error:
                # One lost reservation must not make the others run again.
                for lease in batch:
                    self._act("DELETE", queue, lease)

    def entomb(self, queue: str, body: bytes) -> None:
        self.put(xq_name(queue), [body], 0)

    def _secrets(self) -> Iterable[str | None]:
        return [self._token]

    def _connect(self) -> httpx.Client:
        return httpx.Client(
            base_url=self._base,
            headers={"Authorization": f"OAuth {self._token}"},
            timeout=httpx.Timeout(30, connect=5),
            trust_env=not self._local,  # A proxy would see a token that is sent in the clear.
        )

    def _act(
        self, method: str, queue: str, lease: Lease, action: str = "", **fields: int
    ) -> httpx.Response:
        path = f"{queue}/messages/{lease.id}{action}"
        return self._request(method, path, {"reservation_id": lease.receipt, **fields}, allow=_LOST)

    def _request(
        self, method: str, path: str, body: Any, allow: Collection[int] = ()
    ) -> httpx.Response:
        reply = self._client.get().request(method, path, json=body)
        if not reply.is_success and reply.status_code not in allow:
            cause = f"{reply.status_code} {reply.reason_phrase}: {reply.text[:200]!r}"
            raise httpx.HTTPStatusError(cause, request=reply.request, response=reply)
        return reply


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
