"""Running one message, and what follows from its verdict."""

# mypy: disable-error-code="import-untyped"

import logging
import time
from functools import cached_property

from billiard import common
from celery import Celery
from celery.exceptions import Ignore, Reject, Retry
from msgspec.structs import replace
from taskferry import BackendError, Dispatcher, JobFailed, State
from taskferry.model.policy import MAX_LOSSES

from taskferry_celery.sender import Message, Sender

log = logging.getLogger("taskferry.worker")

# A successor that ended the worker any sooner would bring the message it replaces back again.
_TIME_TO_ACKNOWLEDGE = 1.0


class Station:
    """What the producers and workers of one app share."""

    def __init__(self, app: Celery, dispatcher: Dispatcher, queues: tuple[str, ...]) -> None:
        self.app = app
        self.dispatcher = dispatcher
        self.queues = queues
        self.sender = Sender(app)

    @cached_property
    def carriers(self) -> tuple[str, ...]:
        """The Celery queues that jobs travel on."""
        return self.queues or (self.app.conf.task_default_queue,)

    def is_last_start(self, message: Message) -> bool:
        """Whether the broker must forget the message before it runs.

        A broker does not say whether a message that it hands out again had started. So no job is
        failed for coming back: one that may not start again is kept from coming back.
        """
        setbacks = message.losses + message.redeliveries
        return setbacks >= MAX_LOSSES - 1 or self.dispatcher.runs_once(message.body)

    def execute(self, message: Message, *, hop: bool, redelivered: bool, last_start: bool) -> None:
        if hop:
            self._replace(message)
            raise Ignore
        if redelivered and not last_start:
            # A return is counted before the job runs, in case the job is what ends its workers.
            due = time.time() + _TIME_TO_ACKNOWLEDGE
            self._replace(replace(message, redeliveries=message.redeliveries + 1, due=due))
            raise Ignore
        if last_start and message.redeliveries:
            log.warning(
                "Job %s (%s) keeps coming back from workers, and is dropped if this one dies.",
                message.id,
                message.task,
            )
        verdict = self.dispatcher.dispatch(message.body, message.attempt, losses=message.losses)
        if (failure := verdict.failure) is None:
            return
        if common._should_have_exited[0]:
            # The job did not fail: a signal to end this process was raised inside it.
            raise SystemExit(1)
        if verdict.state is State.SCHEDULED:
            due = time.time() + verdict.retry_in if verdict.retry_in else 0.0
            # It reached a verdict, so it was not the cause of its returns.
            again = replace(message, attempt=message.attempt + 1, due=due, redeliveries=0)
            self._replace(again, acknowledged=last_start)
            raise Retry(when=verdict.retry_in)
        raise JobFailed(message.id, failure.type, failure.message)

    def resend(self, message: Message) -> bool:
        try:
            self.sender.send([message])
        except BackendError as error:
            log.error("Job %s (%s) cannot be sent again. %s", message.id, message.task, error)
            return False
        return True

    def _replace(self, message: Message, *, acknowledged: bool = False) -> None:
        """Send the successor of the message in hand, or else give that one back if it can be."""
        while not self.resend(message):
            # A lasting fault must not spin the worker.
            time.sleep(1)
            if not acknowledged:
                raise Reject(requeue=True)
