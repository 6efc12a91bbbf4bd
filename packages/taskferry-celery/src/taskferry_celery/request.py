"""A message in the worker's main process, which outlives the child that runs it."""

# mypy: disable-error-code="import-untyped"

import logging
import os
import threading
import time
from typing import Any

from billiard.einfo import ExceptionWithTraceback
from celery.exceptions import WorkerLostError
from celery.worker.request import Request
from msgspec.structs import replace

from taskferry_celery.sender import Message

log = logging.getLogger("taskferry.worker")

# What the main process tells the one that runs the message.
DELIVERY = "taskferry_delivery"
_ACK_PATIENCE = 5.0


class JobRequest(Request):  # type: ignore[misc]
    _is_solo = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        try:
            self._job: Message | None = Message(*self.args)
            hop = self.eta is not None and self.eta.timestamp() + 1e-3 < self._job.due
            last_start = not hop and self.task.station.is_last_start(self._job)
        except TypeError:
            # Not sent by Taskferry. Raising here would stop the worker; running it only fails it.
            self._job, hop, last_start = None, False, False
        self._last_start = last_start
        redelivered = bool(self.delivery_info["redelivered"])
        self.request_dict[DELIVERY] = {
            "hop": hop,
            "redelivered": redelivered,
            "last_start": last_start,
        }

    def on_accepted(self, pid: int, time_accepted: float) -> None:
        super().on_accepted(pid, time_accepted)
        self._is_solo = pid == os.getpid() and threading.current_thread() is threading.main_thread()
        if self._last_start:
            self._acknowledge_now()

    def acknowledge(self) -> None:
        # The solo pool may start another job before the consumer's loop has its turn.
        if self._is_solo and not self.acknowledged:
            self._acknowledge_now()
        super().acknowledge()

    def _acknowledge_now(self) -> None:
        """`acknowledge` only asks the consumer's loop to do it, which may be after the job."""
        if threading.current_thread() is threading.main_thread():
            self.message.ack_log_error(log, self.connection_errors)
            self.acknowledged = True
            return
        self.acknowledge()
        give_up = time.monotonic() + _ACK_PATIENCE
        while not self.message.acknowledged and time.monotonic() < give_up:
            time.sleep(0.005)

    def on_failure(self, exc_info: Any, *args: Any, **kwargs: Any) -> Any:
        error = exc_info.exception
        error = error.exc if isinstance(error, ExceptionWithTraceback) else error
        if isinstance(error, WorkerLostError | SystemExit) and not self._already_cancelled:
            self._count_loss()
        return super().on_failure(exc_info, *args, **kwargs)

    def on_timeout(self, soft: bool, timeout: float) -> None:
        if not soft:
            self._count_loss()
        super().on_timeout(soft, timeout)

    def _count_loss(self) -> None:
        """Celery alone would requeue a job that kills its process for ever."""
        job, self._job = self._job, None
        if job and self.task.station.resend(replace(job, losses=job.losses + 1)):
            self.acknowledge()
