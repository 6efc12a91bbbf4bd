"""Keeping a live worker's messages on Redis, and giving a dead one's back.

Kombu stamps each message that it hands out, and returns those older than `visibility_timeout`.
That setting covers the app's other tasks too, so only the stamps of Taskferry's are changed.
"""

# mypy: disable-error-code="import-untyped, no-untyped-call"

import contextlib
import json
import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from celery.worker import state
from kombu.serialization import prepare_accept_content

from taskferry_celery.request import JobRequest
from taskferry_celery.sender import TASK_NAME, Message
from taskferry_celery.station import Station

log = logging.getLogger("taskferry.worker")

# How long a silent worker keeps its messages.
_LEASE = 60.0


def keep_holds(station: Station) -> None:
    """Start the threads that do so, if the broker is Redis."""
    app = station.app
    connection = app.connection_for_read()
    if connection.transport.driver_type != "redis":
        return
    options, defaults = connection.transport_options, connection.transport.Channel
    timeout = float(options.get("visibility_timeout") or defaults.visibility_timeout)
    _repeat(_renew, connection, min(timeout, _LEASE) / 4)
    if timeout > _LEASE:
        # On its own thread, so that a long search cannot hold up a renewal.
        _repeat(_Search(station).run, app.connection_for_read(), _LEASE / 2)


def _repeat(step: Callable[[Any], None], connection: Any, period: float) -> None:
    def run() -> None:
        while True:
            time.sleep(period)
            try:
                step(connection)
            except Exception as error:
                log.warning("Cannot update the holds on jobs in Redis: %s", type(error).__name__)

    threading.Thread(target=run, name="taskferry-holds", daemon=True).start()


def _channel(connection: Any) -> Any:
    return connection.ensure_connection(max_retries=0).default_channel


def _renew(connection: Any) -> None:
    if tags := [each.message.delivery_tag for each in _requests() if isinstance(each, JobRequest)]:
        channel = _channel(connection)
        channel.client.zadd(channel.unacked_index_key, dict.fromkeys(tags, time.time()), xx=True)


def _requests() -> list[Any]:
    """Not `state.requests`, which goes by id, and so forgets a retry when the run before ends."""
    while True:
        # Other threads change these sets. A request only ever moves to a later one.
        with contextlib.suppress(RuntimeError):
            return [*state.scheduled_requests, *state.reserved_requests, *state.active_requests]


class _Search:
    """Backdates the messages that nobody renews, so that Kombu's next sweep returns them."""

    def __init__(self, station: Station) -> None:
        self._station = station
        # Older stamps have been looked at.
        self._since = 1.0
        self._in_touch = True

    def run(self, connection: Any) -> None:
        was_in_touch, self._in_touch = self._in_touch, False
        channel = _channel(connection)
        client, index, until = channel.client, channel.unacked_index_key, time.time() - _LEASE
        lapsed = client.zrange(index, self._since, until, byscore=True)
        # An outage has silenced every worker, so let the others speak up first.
        if was_in_touch:
            ours = {tag for tag in lapsed if self._may_return(channel, tag)}
            # Some may have changed hands meanwhile.
            if ours and (ours := ours & {*client.zrange(index, self._since, until, byscore=True)}):
                client.zadd(index, dict.fromkeys(ours, 0), xx=True)
            self._since = until
        self._in_touch = True

    def _may_return(self, channel: Any, tag: bytes) -> bool:
        """A silent worker may yet start what it holds, so a job with one attempt is left alone."""
        station = self._station
        stored = channel.client.hget(channel.unacked_key, tag)
        try:
            payload = json.loads(stored)[0]
            if payload["headers"]["task"] != TASK_NAME:
                return False
            held = channel.Message(payload, channel=channel)
            held.accept = prepare_accept_content(station.app.conf.accept_content)
            message = Message(*held.decode()[0])
        except Exception:
            return False  # It is gone, or Taskferry did not send it.
        return message.queue in station.carriers and not station.dispatcher.runs_once(message.body)
