"""A child process: it runs the batches that its supervisor sends, and never touches the store."""

import contextlib
import os
import pickle
import selectors
import signal
import threading
import traceback
from collections.abc import Callable
from queue import SimpleQueue

import msgspec

from taskferry import system
from taskferry.model.claim import Claim
from taskferry.model.errors import TaskferryError
from taskferry.system import Stream
from taskferry.worker import journal
from taskferry.worker.executor import Executor, Inbox

# Orders travel in the journal's framing.
RUN = 0  # started: the deadline. data: the batch.
STOP = 1

_batches = msgspec.msgpack.Decoder(list[Claim])
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Outlet:
    """The supervisor does not watch the journal, so that a record costs it no wake-up."""

    def __init__(self, records: Stream, bell: Stream) -> None:
        records.prepare(blocking=False)
        bell.prepare(blocking=False)
        self._records = records
        self._bell = bell
        self._lock = threading.Lock()
        self._forked = False
        system.around_fork(after_in_child=self._disown)

    def _disown(self) -> None:
        self._forked = True
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    def write(self, kind: int, lane: int, id: int, start: float, end: float, data: bytes) -> None:
        if self._forked:
            # A process that a task forked has no say in the job, and must not go on to the next.
            if kind == journal.PROGRESS:
                return
            os._exit(kind != journal.SUCCEEDED)
        framed = journal.frame(kind, lane, id, start, end, data)
        with self._lock:
            try:
                written = self._records.write(framed)
            except BlockingIOError:
                written = 0
            if written < len(framed):
                self._write_slowly(memoryview(framed)[written:])

    def _write_slowly(self, rest: memoryview) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._records, selectors.EVENT_WRITE)
            while rest:
                self.ring()
                selector.select()
                with contextlib.suppress(BlockingIOError):
                    rest = rest[self._records.write(rest) :]

    def ring(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._bell.write(b"!")


def main(load: bytes, threads: int, orders: Stream, records: Stream, bell: Stream) -> None:
    """The child's entry point. It ends when the supervisor closes `orders`."""
    system.lead_process_group()
    for number in _STOP_SIGNALS:
        # The supervisor decides when to stop. A handler, unlike SIG_IGN, does not pass to programs
        # that tasks start.
        signal.signal(number, lambda *_: None)
    orders.prepare(blocking=True)
    outlet = _Outlet(records, bell)
    try:
        setup = pickle.loads(load)()
        setup.runner.start()
    except BaseException as error:
        why = str(error) if isinstance(error, TaskferryError) else traceback.format_exc()
        outlet.write(journal.BROKEN, journal.NO_LANE, 0, 0.0, 0.0, why.encode(errors="replace"))
        outlet.ring()
        return
    executor = Executor(setup, outlet.write, outlet.ring, killable=True)
    inboxes: list[Inbox] = [SimpleQueue() for _ in range(threads)]
    for lane in range(1, threads):
        _start_vital(f"taskferry-lane-{lane}", executor.serve, lane, inboxes[lane])
    _start_vital("taskferry-orders", _obey, orders, executor, inboxes)
    outlet.write(journal.READY, journal.NO_LANE, system.own_memory() or 0, 0.0, 0.0, b"")
    outlet.ring()
    # The first lane is the main thread, where tasks may set signal handlers.
    executor.serve(0, inboxes[0])
    setup.runner.stop()


def _start_vital(name: str, target: Callable[..., None], *args: object) -> None:
    """Start a thread without which the child would hang, and so should die."""

    def run() -> None:
        try:
            target(*args)
        except BaseException:
            traceback.print_exc()
            os._exit(70)

    threading.Thread(target=run, name=name, daemon=True).start()


def _obey(orders: Stream, executor: Executor, inboxes: list[Inbox]) -> None:
    buffer = bytearray()
    while chunk := orders.read(1 << 16):
        buffer += chunk
        for kind, lane, id, deadline, _, data in journal.unframe(buffer):
            if kind == RUN:
                inboxes[lane].put((_batches.decode(data), deadline))
            else:
                executor.ask_to_stop(id)
    for inbox in inboxes:
        inbox.put(None)
