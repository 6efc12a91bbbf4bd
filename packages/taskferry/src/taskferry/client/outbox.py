"""Letting concurrent submitters share a commit."""

import contextlib
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from taskferry.model.options import Plan
from taskferry.system import around_fork

if TYPE_CHECKING:
    import asyncio

_MOST_AT_ONCE = 1000
_IDLE_TIME = 1.0


class Letter(Struct, eq=False):
    """A job to write. Its sender waits on the lock or the future, and then reads `answer`."""

    plan: Plan
    body: bytes
    lock: "threading.Lock | None" = None
    future: "asyncio.Future[None] | None" = None
    answer: Any = None


class Outbox:
    """A lone thread writes its own job. Whoever meets a write in progress joins the next one.

    `write` stores letters in one transaction, and returns their ids.
    """

    def __init__(self, write: Callable[[Sequence[Letter]], Sequence[str]]) -> None:
        self._write = write
        self._start_afresh()
        _outboxes.add(self)

    def _start_afresh(self) -> None:
        self._writing = threading.Lock()
        self._changed = threading.Condition(threading.Lock())
        self._letters: list[Letter] = []
        self._has_courier = False

    def send(self, plan: Plan, body: bytes) -> str:
        if not self._letters and self._writing.acquire(False):
            try:
                return self._write((Letter(plan, body),))[0]
            finally:
                self._writing.release()
        lock = threading.Lock()
        lock.acquire()
        self._post(letter := Letter(plan, body, lock))
        lock.acquire()
        return _open(letter)

    async def asend(self, plan: Plan, body: bytes) -> str:
        import asyncio

        future = asyncio.get_running_loop().create_future()
        self._post(letter := Letter(plan, body, None, future))
        await future
        return _open(letter)

    def _post(self, letter: Letter) -> None:
        with self._changed:
            if not self._has_courier:
                threading.Thread(target=self._deliver, name="taskferry-outbox", daemon=True).start()
                self._has_courier = True
            self._letters.append(letter)
            self._changed.notify()

    def _deliver(self) -> None:
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._letters, _IDLE_TIME):
                    self._has_courier = False
                    return
            with self._writing:
                with self._changed:
                    letters = self._letters[:_MOST_AT_ONCE]
                    del self._letters[:_MOST_AT_ONCE]
                answers: Sequence[object]
                try:
                    answers = self._write(letters)
                except BaseException as error:
                    answers = [error] * len(letters)
                _answer(letters, answers)


def _answer(letters: Sequence[Letter], answers: Sequence[object]) -> None:
    by_loop = defaultdict(list)
    for letter, answer in zip(letters, answers, strict=True):
        letter.answer = answer
        if letter.future is not None:
            by_loop[letter.future.get_loop()].append(letter.future)
        elif letter.lock is not None:
            letter.lock.release()
    for loop, futures in by_loop.items():
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(_resolve, futures)


def _resolve(futures: "list[asyncio.Future[None]]") -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)


def _open(letter: Letter) -> str:
    if isinstance(letter.answer, str):
        return letter.answer
    raise letter.answer


_outboxes: weakref.WeakSet[Outbox] = weakref.WeakSet()


def _after_fork() -> None:
    for outbox in _outboxes:
        outbox._start_afresh()


around_fork(after_in_child=_after_fork)
