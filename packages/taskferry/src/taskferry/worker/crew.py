"""A process that runs jobs, as its supervisor sees it: a child, or the supervisor's own."""

import contextlib
import itertools
import multiprocessing
import selectors
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from time import monotonic

import msgspec

from taskferry import system
from taskferry.model.claim import Claim
from taskferry.system import Stream
from taskferry.worker import child, journal
from taskferry.worker.executor import Executor, Inbox
from taskferry.worker.journal import Record
from taskferry.worker.setup import Setup


class Lane(msgspec.Struct, eq=False):
    """A thread that runs one batch at a time. `position` counts the outcomes heard so far."""

    number: int
    batch: Sequence[Claim] = ()
    position: int = 0
    begun: bool = False
    deadline: float = 0.0
    # Its batch must have the process to itself.
    exclusive: bool = False
    # Its job timed out and could not be stopped, so it no longer counts as a slot.
    abandoned: bool = False

    @property
    def current(self) -> Claim | None:
        return self.batch[self.position] if self.begun and self.position < len(self.batch) else None


class Crew(ABC):
    """Lanes and an event loop. `detached` are the jobs on the loop."""

    killable: bool

    def __init__(self) -> None:
        self.lanes: dict[int, Lane] = {}
        self.detached: dict[int, Claim] = {}
        self.detached_suspect: int | None = None
        self.ready = False
        # It takes no more jobs. If `tainted`, it is killed rather than left to exit.
        self.retiring = False
        self.tainted = False
        self.jobs_given = 0
        self.memory = 0
        self.used_at = monotonic()
        self.complaint = ""

    @abstractmethod
    def send(self, lane: Lane) -> None:
        """Start the lane's batch."""

    @abstractmethod
    def ask_to_stop(self, id: int) -> None: ...

    @abstractmethod
    def collect(self) -> Sequence[Record]:
        """Every record written so far."""

    def running(self) -> Iterator[Claim]:
        yield from filter(None, (lane.current for lane in self.lanes.values()))
        yield from self.detached.values()

    @property
    def busy_lanes(self) -> int:
        return sum(1 for lane in self.lanes.values() if lane.batch and not lane.abandoned)

    @property
    def idle(self) -> bool:
        return not self.detached and not self.busy_lanes

    @property
    def has_suspect(self) -> bool:
        # A suspect is alone in its batch.
        firsts = (lane.batch[0] for lane in self.lanes.values() if lane.batch)
        return self.detached_suspect in self.detached or any(claim.suspect for claim in firsts)


class ThreadCrew(Crew):
    """Runs jobs in the supervisor's own process, on its own threads or on borrowed ones."""

    killable = False

    def __init__(self, setup: Setup, ring: Callable[[], None]) -> None:
        super().__init__()
        self._records: deque[Record] = deque()
        self._inboxes: dict[int, Inbox] = {}
        self._numbers = itertools.count()
        self.executor = Executor(setup, self._write, ring, killable=False)
        self.ready = True

    def _write(self, kind: int, lane: int, id: int, start: float, end: float, data: bytes) -> None:
        self._records.append((kind, lane, id, start, end, data))

    def new_lane(self) -> tuple[int, Inbox]:
        """A number and an inbox for `Executor.serve` and `admit`. Any thread may ask."""
        return next(self._numbers), SimpleQueue()

    def admit(self, number: int, inbox: Inbox) -> None:
        self.lanes[number] = Lane(number)
        self._inboxes[number] = inbox

    def start_lane(self) -> None:
        number, inbox = self.new_lane()
        name = f"taskferry-lane-{number}"
        threading.Thread(
            target=self.executor.serve, args=(number, inbox), name=name, daemon=True
        ).start()
        self.admit(number, inbox)

    def dismiss(self, lane: Lane) -> None:
        del self.lanes[lane.number]
        self._inboxes.pop(lane.number).put(None)

    def send(self, lane: Lane) -> None:
        self._inboxes[lane.number].put((lane.batch, lane.deadline))

    def ask_to_stop(self, id: int) -> None:
        self.executor.ask_to_stop(id)

    def collect(self) -> Sequence[Record]:
        return [self._records.popleft() for _ in range(len(self._records))]


class ProcessCrew(Crew):
    """A child process. Nothing here ever waits on it, since it may be stuck or suspended."""

    killable = True

    def __init__(self, load: bytes, threads: int, selector: selectors.BaseSelector) -> None:
        super().__init__()
        self.lanes = {number: Lane(number) for number in range(threads)}
        self.dismissed_at: float | None = None
        self._selector = selector
        orders, self._orders = Stream.pair()
        self._records, records = Stream.pair()
        self._bell, bell = Stream.pair()
        # Spawned, so that it inherits no connection and no lock that some thread holds.
        self.process = multiprocessing.get_context("spawn").Process(
            target=child.main, args=(load, threads, orders, records, bell), name="taskferry-child"
        )
        self.process.start()
        for stream in (orders, records, bell):
            stream.close()
        for stream in (self._orders, self._records, self._bell):
            stream.prepare(blocking=False)
        self._unsent = bytearray()
        self._unread = bytearray()
        self._watched: set[Stream] = set()
        self._watch(self._bell, selectors.EVENT_READ, self._answer_bell)

    def _watch(self, stream: Stream, event: int, callback: Callable[[], None]) -> None:
        if stream not in self._watched:
            self._watched.add(stream)
            self._selector.register(stream, event, callback)

    def _unwatch(self, stream: Stream) -> None:
        if stream in self._watched:
            self._watched.remove(stream)
            self._selector.unregister(stream)

    def _answer_bell(self) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionError):
            if not self._bell.read(4096):
                self._unwatch(self._bell)
                self.retiring = True

    def send(self, lane: Lane) -> None:
        batch = msgspec.msgpack.encode(lane.batch)
        self._unsent += journal.frame(child.RUN, lane.number, 0, lane.deadline, 0.0, batch)
        self._flush()

    def ask_to_stop(self, id: int) -> None:
        self._unsent += journal.frame(child.STOP, 0, id, 0.0, 0.0, b"")
        self._flush()

    def _flush(self) -> None:
        try:
            del self._unsent[: self._orders.write(self._unsent)]
        except BlockingIOError:
            pass
        except ConnectionError:
            self._unsent.clear()
        if self._unsent:
            self._watch(self._orders, selectors.EVENT_WRITE, self._flush)
        else:
            self._unwatch(self._orders)

    def collect(self) -> Sequence[Record]:
        with contextlib.suppress(BlockingIOError, ConnectionError):
            # Bounded, so that a job that never stops writing cannot hold the supervisor here.
            for _ in range(64):
                self._unread += (chunk := self._records.read(1 << 16))
                if len(chunk) < 1 << 15:
                    break
        return journal.unframe(self._unread)

    def dismiss(self) -> None:
        """Let the idle child exit in its own time, running its exit handlers."""
        self.dismissed_at = monotonic()
        self._unwatch(self._orders)
        self._orders.close()

    def kill(self) -> None:
        """End the child and all that it started."""
        assert self.process.pid is not None
        system.kill_process_group(self.process.pid)
        # It may not have made its group yet.
        self.process.kill()
        self.process.join(5)

    def close(self) -> None:
        for stream in (self._orders, self._records, self._bell):
            self._unwatch(stream)
            stream.close()
        with contextlib.suppress(ValueError):
            self.process.close()
