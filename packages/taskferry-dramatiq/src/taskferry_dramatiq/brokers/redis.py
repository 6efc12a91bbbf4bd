"""Redis, through Dramatiq's own broker.

    redis://[[USER]:PASSWORD@]HOST[:PORT][/DB][?namespace=dramatiq&lease=60]

`rediss://` uses TLS. A silent worker's messages return after `lease` seconds, and at most a sixth
more. Other options go to redis-py.
"""

import os
import re
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import dramatiq
import redis
from dramatiq.brokers.redis import RedisBroker
from dramatiq.common import current_millis, q_name, xq_name

from taskferry_dramatiq.brokers.transport import (
    MIB,
    Encoded,
    Message,
    Transport,
    batches,
    encoded_size,
    log,
)
from taskferry_dramatiq.brokers.urls import BrokerURL

T = TypeVar("T")

_ID = "redis_message_id"

# Dramatiq's layout: a list of ids, and a hash from id to message.
_ENQUEUE = """
local ids = {}
for i = 1, #ARGV, 2 do ids[#ids + 1] = ARGV[i] end
redis.call("hset", KEYS[1] .. ".msgs", unpack(ARGV))
redis.call("rpush", KEYS[1], unpack(ids))
"""
_ACK = """
for _, id in ipairs(ARGV) do
    if redis.call("srem", KEYS[1], id) > 0 then redis.call("hdel", KEYS[2], id) end
end
"""
# An id with no message is never requeued. It stays, so that this can be repeated.
_FORGET = """
if redis.call("sismember", KEYS[1], ARGV[1]) == 0 then return 0 end
redis.call("hdel", KEYS[2], ARGV[1])
return 1
"""

# A busy consumer waits up to this many seconds for half its prefetch to be free.
_REFILL_WAIT = 0.02


def from_url(url: BrokerURL) -> RedisBroker:
    if not re.fullmatch(r"/?\d*/?", url.parts.path):
        raise ValueError("its path must be a database number, such as /0")
    namespace = url.take("namespace", "dramatiq")
    lease = url.take_lease(60)
    pool = redis.ConnectionPool.from_url(
        url.with_defaults(
            socket_connect_timeout=5, socket_timeout=30, socket_keepalive=1, max_connections=10_000
        )
    )
    # Refuses unknown options now rather than at the first send. It does not connect.
    pool.connection_class(**pool.connection_kwargs)
    return RedisBroker(  # type: ignore[no-untyped-call]
        client=redis.Redis(connection_pool=pool),
        namespace=namespace,
        heartbeat_timeout=lease * 1000,
    )


class RedisTransport(Transport):
    engine = "Redis"
    broker: RedisBroker
    _errors = (redis.RedisError,)

    def __init__(self, broker: RedisBroker) -> None:
        super().__init__(broker)
        self._enqueue = broker.client.register_script(_ENQUEUE)
        self.acknowledge = broker.client.register_script(_ACK)
        self._forget = broker.client.register_script(_FORGET)

    def keys(self, queue: str) -> list[str]:
        """The set of ids that this worker has fetched, and the hash of messages."""
        namespace, worker = self.broker.namespace, self.broker.broker_id
        return [f"{namespace}:__acks__.{worker}.{queue}", f"{namespace}:{queue}.msgs"]

    def forget(self, message: dramatiq.MessageProxy) -> bool:
        keys, id = self.keys(message.queue_name), message.options[_ID]
        return bool(self.persist("A job", lambda: self._forget(keys, [id])))

    def entomb(self, queue: str, body: bytes) -> None:
        dead = f"{self.broker.namespace}:{xq_name(queue)}"
        id = dramatiq.Message.decode(body).options[_ID]
        with self.broker.client.pipeline() as both:
            both.zadd(dead, {id: current_millis()})
            both.hset(f"{dead}.msgs", id, body)
            both.execute()

    def close(self) -> None:
        self.broker.client.connection_pool.disconnect(inuse_connections=False)

    def _secrets(self) -> Iterable[str | None]:
        return [self.broker.client.get_connection_kwargs().get("password")]

    def _address(self, message: Message, delay_ms: int | None) -> Message:
        # `message.copy` is slow enough to matter in a bulk send.
        fields = vars(message).copy()
        fields["options"] = {**message.options, _ID: os.urandom(16).hex()}
        return super()._address(dramatiq.Message(**fields), delay_ms)

    def _write(self, queue: str, encoded: Sequence[Encoded], delay_ms: int | None) -> None:
        keys = [f"{self.broker.namespace}:{queue}"]
        for batch in batches(encoded, 1000, 4 * MIB, encoded_size):
            pairs = [part for message, body in batch for part in (message.options[_ID], body)]
            self._enqueue(keys, pairs)

    def _harden(self) -> None:
        consume = self.broker.consume
        # A worker has one thread for each queue, which opens a new consumer after each error.
        thread = threading.local()

        def recovering_consume(queue_name: str, *args: Any, **kwargs: Any) -> dramatiq.Consumer:
            inner = consume(queue_name, *args, **kwargs)
            consumer = _Consumer(self, queue_name, inner, vars(thread).get(queue_name))
            vars(thread)[queue_name] = consumer
            return consumer

        self._override("consume", recovering_consume)
        self._keep_retries(self.broker.enqueue)
        self.broker.add_middleware(_Heartbeat(self))


class _Consumer(dramatiq.Consumer):
    """Gives back what a lost connection would strand for as long as the worker lives.

    That is every delayed message it held, and any whose delivery was cut off.
    """

    def __init__(
        self,
        transport: RedisTransport,
        queue: str,
        inner: dramatiq.Consumer,
        previous: "_Consumer | None",
    ) -> None:
        self._transport = transport
        self._queue = queue
        self._inner: Any = inner
        self._fetched, self._bodies = transport.keys(queue)
        self._finished: deque[str] = previous._finished if previous else deque()
        self._acknowledging: threading.Lock = (
            previous._acknowledging if previous else threading.Lock()
        )
        self._roomy = threading.Event()
        self._must_recover = previous is not None
        still_running = previous is not None and queue == q_name(queue)
        self._in_hand: set[str] = previous._in_hand if previous and still_running else set()

    def __next__(self) -> dramatiq.MessageProxy | None:
        if self._must_recover:
            self._call(self._recover)
            self._must_recover = False
        inner = self._inner
        # Without room Dramatiq would sleep for up to a second, however soon threads come free.
        if not inner.message_cache:
            self._roomy.clear()
            if not self._half_empty():
                self._roomy.wait(_REFILL_WAIT)
            if inner.outstanding_message_count >= inner.prefetch:
                return None
        message: dramatiq.MessageProxy | None = self._call(inner.__next__)
        if message is not None:
            self._in_hand.add(message.options[_ID])
        return message

    def ack(self, message: dramatiq.MessageProxy) -> None:
        """Write it now, or leave it for the next round trip of a thread that is already writing."""
        self._finished.append(message.options[_ID])
        self._inner.queued_message_ids.discard(message.message_id)
        if not self._roomy.is_set() and self._half_empty():
            self._roomy.set()
        while self._finished and self._acknowledging.acquire(blocking=False):
            try:
                self._write_acks()
            finally:
                self._acknowledging.release()

    def _write_acks(self) -> None:
        """After an error the ids stay, and Dramatiq has this thread try again."""
        ids = list(self._finished)
        self._call(self._transport.acknowledge, [self._fetched, self._bodies], ids)
        for _ in ids:
            self._in_hand.discard(self._finished.popleft())

    def _half_empty(self) -> bool:
        return bool(self._inner.outstanding_message_count <= self._inner.prefetch // 2)

    def nack(self, message: dramatiq.MessageProxy) -> None:
        self._call(self._inner.nack, message)
        self._in_hand.discard(message.options[_ID])

    def requeue(self, messages: Iterable[dramatiq.MessageProxy]) -> None:
        self._call(self._inner.requeue, messages)

    def close(self) -> None:
        fetched = self._inner.message_cache
        unseen = map(dramatiq.Message.decode, filter(_readable, fetched))
        self.requeue(map(dramatiq.MessageProxy, unseen))
        self._inner.close()

    def _recover(self) -> None:
        broker = self._transport.broker
        in_hand = self._in_hand.copy()
        client: Any = broker.client
        for id in {member.decode() for member in client.smembers(self._fetched)} - in_hand:
            # An unreadable message also ends a consumer, and requeued it would end the next.
            readable = _readable(client.hget(self._bodies, id))
            settle = broker.do_requeue if readable else broker.do_nack
            settle(self._queue, id)

    def _call(self, function: Callable[..., T], *args: object) -> T:
        """Dramatiq survives only its own connection error; others can end a consumer thread."""
        try:
            return function(*args)
        except redis.RedisError as error:
            cause = self._transport.describe(error)
            raise dramatiq.ConnectionClosed(cause) from None  # type: ignore[no-untyped-call]


def _readable(body: bytes) -> bool:
    try:
        return _ID in dramatiq.Message.decode(body).options
    except (dramatiq.DecodeError, TypeError):
        return False


class _Heartbeat(dramatiq.Middleware):
    """Shows that the worker lives, and recovers dead workers' messages, on a timer.

    Dramatiq does the first only while it has room to fetch, and the second only by chance.
    """

    def __init__(self, transport: RedisTransport) -> None:
        self._transport = transport
        self._pid = os.getpid()
        self._stops: dict[dramatiq.Worker, threading.Event] = {}

    def before_worker_boot(self, broker: dramatiq.Broker, worker: dramatiq.Worker) -> None:
        if self._pid != os.getpid():
            # Under a shared id, a dead worker would look alive for as long as its siblings are.
            self._pid = os.getpid()
            self._transport.broker.broker_id = str(uuid.uuid4())
        stop = self._stops[worker] = threading.Event()
        threading.Thread(target=self._run, args=[stop], name="heartbeat", daemon=True).start()

    def after_worker_shutdown(self, broker: dramatiq.Broker, worker: dramatiq.Worker) -> None:
        if stop := self._stops.pop(worker, None):
            stop.set()

    def _run(self, stop: threading.Event) -> None:
        lease = self._transport.broker.heartbeat_timeout / 1000
        recover_from = 0.0
        while not stop.is_set():
            try:
                self._beat(recover=time.monotonic() >= recover_from)
            except redis.RedisError as error:
                log.warning("Missed a heartbeat: %s", self._transport.describe(error))
                # After an outage every worker looks dead until it has had time to report.
                recover_from = time.monotonic() + lease / 2
            stop.wait(lease / 6)

    def _beat(self, *, recover: bool) -> None:
        broker = self._transport.broker
        worker = [broker.broker_id, broker.heartbeat_timeout, broker.dead_message_ttl]
        for queue in broker.get_declared_queues() | broker.get_declared_delay_queues():
            # The script does its upkeep before any command, and ignores one it does not know.
            arguments = ["heartbeat", current_millis(), queue, *worker, int(recover), 1000]
            broker.scripts["dispatch"](keys=[broker.namespace], args=arguments)
