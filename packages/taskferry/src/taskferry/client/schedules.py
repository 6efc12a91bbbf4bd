"""Jobs that submit themselves: once, at an interval, or by a cron rule."""

import builtins
import contextlib
from collections.abc import Callable, Mapping
from datetime import datetime, tzinfo
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar, Unpack
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from taskferry.client.backends import Backends
from taskferry.client.handle import Handle
from taskferry.client.orders import Order
from taskferry.client.stored import StoreDestination
from taskferry.client.tasks import Kwargs, Tasks
from taskferry.model import ids, text
from taskferry.model.calendar import Calendar
from taskferry.model.capability import Capability
from taskferry.model.durations import Duration, moment, timestamp
from taskferry.model.errors import InvalidOption, ScheduleNotFound, suggestion
from taskferry.model.job import Contents
from taskferry.model.limit import Limit
from taskferry.model.options import LARGEST_NUMBER, Options, whole_number
from taskferry.model.policy import parse_policy
from taskferry.model.schedule import CATCH_UP, TIMING, Schedule
from taskferry.run.context import SCHEDULED_FOR
from taskferry.store import schedules
from taskferry.store.dialect import Work
from taskferry.store.schedule_rows import Definition, with_blank_tick
from taskferry.wire.sealer import Call

T = TypeVar("T")

_MOST_UPCOMING = 10_000


class Schedules:
    """`runtime.schedules`. A name is unique across all the runtime's stores.

    Changes join the transaction of `connection=`, as a submit does. An unknown name raises
    `ScheduleNotFound`.
    """

    def __init__(self, tasks: Tasks, backends: Backends) -> None:
        self._tasks = tasks
        self._backends = backends

    def set(
        self,
        name: str,
        task: Callable[..., Any] | str,
        /,
        *args: Any,
        kwargs: Kwargs = None,
        cron: str | None = None,
        every: Duration | None = None,
        at: datetime | str | None = None,
        timezone: str | tzinfo | None = None,
        start: datetime | str | None = None,
        repeats: int | None = None,
        catch_up: str = "once",
        overlap: bool = False,
        headers: Mapping[str, str] | None = None,
        **options: Unpack[Options],
    ) -> Schedule:
        """Create or update a schedule. It is safe to repeat at every start.

        `timezone` is UTC by default, but an interval follows the `ZoneInfo` of its `start`.
        `repeats` is the total number of runs. `catch_up` says how many of the ticks that no worker
        was there for get a job: "once", "all" or "skip". Without `overlap`, a tick is skipped while
        the previous job is unfinished. Middleware sees `headers` on each job.
        """
        name = _name(name)
        order = self._order(task, len(args), kwargs, options)
        if timezone is None:
            timezone = "UTC" if every is None else _zone_of(start)
        calendar = Calendar(cron=cron, every=every, at=at, timezone=timezone, start=start)
        catch_up = str(catch_up).strip().lower()
        if catch_up not in CATCH_UP:
            raise InvalidOption(
                f"catch_up={catch_up!r} is unknown. {suggestion(catch_up, CATCH_UP)}"
            )
        if not isinstance(overlap, bool):
            raise InvalidOption(f"overlap={overlap!r} must be True or False.")
        if not isinstance(headers, Mapping | None):
            raise InvalidOption(f"headers={headers!r:.200} must be a mapping of text to text.")
        if repeats is not None:
            whole_number(repeats, "repeats", 1)
        if catch_up == "all" and not overlap:
            order = self._order(task, len(args), kwargs, {**options, "limit": _turns(name, order)})
        where = order.destination
        assert isinstance(where, StoreDestination)
        body = where.sealer.pack_call(args, kwargs, with_blank_tick(headers or {}), order.names)
        definition = Definition.of(
            where.sealer, name, order.plan, body, calendar, catch_up, overlap, repeats
        )
        record = _write(where, partial(schedules.put, definition=definition), order.connection)
        # Its routes may have led to another store before, where it would go on firing.
        for other in self._backends.stored:
            if other.store.dialect.location != where.store.dialect.location:
                with contextlib.suppress(ScheduleNotFound):
                    _write(other, partial(schedules.delete, name=name), None)
        return _with_contents(where, record)

    def _order(self, task: object, count: int, kwargs: Kwargs, options: Mapping[str, Any]) -> Order:
        if unknown := options.keys() - Options.__annotations__.keys():
            key = min(unknown)
            raise InvalidOption(
                f"{key!r} is not an option of a schedule or a job. "
                f"{suggestion(key, [*TIMING, *Options.__annotations__])} "
                f"To pass it to the task, use kwargs={{{key!r}: ...}}."
            )
        order = self._tasks.desk.order(task, count, kwargs, options)
        order.destination.require(Capability.SCHEDULE, "a schedule")
        if order.plan.run_at is not None:
            raise InvalidOption("A schedule decides when its jobs run. For run_at=, use at=.")
        return order

    def get(self, name: str) -> Schedule:
        where = self._locate(name := _name(name))
        return _with_contents(where, _read(where, partial(schedules.get, name=name)))

    def list(
        self, *, limit: int | None = None, after: str | None = None
    ) -> builtins.list[Schedule]:
        """Schedules in order of name. For the next page, pass the last name as `after`."""
        most = LARGEST_NUMBER if limit is None else whole_number(limit, "limit", 0)
        page = partial(schedules.page, after=_name(after) if after else "", limit=most)
        stores = self._backends.stores("a schedule")
        found = [_with_contents(where, each) for where in stores for each in _read(where, page)]
        return found if len(stores) == 1 else sorted(found, key=attrgetter("name"))[:most]

    def count(self) -> int:
        return sum(_read(where, schedules.count) for where in self._backends.stores("a schedule"))

    def upcoming(
        self, name: str, count: int = 5, after: datetime | str | None = None
    ) -> builtins.list[datetime]:
        """The next runs, in UTC. With `after`, the rule's ticks from then, whatever its state."""
        whole_number(count, "count", 0, _MOST_UPCOMING)
        since = None if after is None else timestamp(after, "after")
        where = self._locate(name := _name(name))
        ticks = _read(where, lambda db: schedules.upcoming(db, name, count, since))
        return [moment(tick) for tick in ticks]

    def pause(self, name: str, *, connection: object = None) -> Schedule:
        """Stop making jobs. Those already made still run."""
        where = self._locate(name := _name(name))
        return _with_contents(where, _write(where, partial(schedules.pause, name=name), connection))

    def resume(self, name: str, *, connection: object = None) -> Schedule:
        """Go on from the next tick. A schedule that is still damaged raises the reason."""
        where = self._locate(name := _name(name))
        work = partial(schedules.resume, name=name, sealer=where.sealer)
        return _with_contents(where, _write(where, work, connection))

    def reschedule(
        self, name: str, next_run: datetime | str, *, connection: object = None
    ) -> Schedule:
        """Move the next run. Those after it follow the rule again."""
        where = self._locate(name := _name(name))
        work = partial(schedules.reschedule, name=name, next_run=timestamp(next_run, "next_run"))
        return _with_contents(where, _write(where, work, connection))

    def delete(self, name: str, *, connection: object = None) -> None:
        """Remove the schedule. Jobs that it has made stay."""
        _write(self._locate(name := _name(name)), partial(schedules.delete, name=name), connection)

    def run_now(self, name: str, *, connection: object = None) -> Handle[Any]:
        """Queue one extra job, even if paused. The next run and `repeats` are not affected."""
        where = self._locate(name := _name(name))
        job = _write(where, partial(schedules.run_now, name=name, sealer=where.sealer), connection)
        return Handle(ids.show(job), where)

    def _locate(self, name: str) -> StoreDestination:
        """The store that has the schedule, or else the last, which will say that it is missing."""
        *others, last = self._backends.stores("a schedule")
        for where in others:
            with contextlib.suppress(ScheduleNotFound):
                _read(where, partial(schedules.get, name=name))
                return where
        return last


def _name(value: object) -> str:
    return text.name(value, "A schedule's name").strip()


def _zone_of(start: object) -> str | tzinfo:
    """Daily from 09:00 in Paris means 09:00 there, in summer too."""
    zone = start.tzinfo if isinstance(start, datetime) else None
    return zone if isinstance(zone, ZoneInfo) else "UTC"


def _turns(name: str, order: Order) -> Limit:
    """The limit that makes a schedule's jobs run one at a time."""
    limit = parse_policy(order.plan.policy).limit
    if limit is not None and limit.concurrency != 1:
        raise InvalidOption(
            "catch_up='all' runs its jobs one at a time with a limit, and a job can have only one. "
            f"Give limit {limit.key!r} concurrency=1, or pass overlap=True."
        )
    return limit or Limit(f"schedule:{name}"[: text.LONGEST_NAME], concurrency=1)


def _write(where: StoreDestination, work: Work[T], connection: object) -> T:
    return where.store.transact(work, where.store.joining(connection))


def _read(where: StoreDestination, work: Work[T]) -> T:
    dialect = where.store.dialect
    connection = dialect.ambient_connection()
    return where.store.read(work) if connection is None else dialect.read(work, connection)


def _with_contents(where: StoreDestination, record: Schedule) -> Schedule:
    def call() -> Call:
        entry = _read(where, partial(schedules.load, name=record.name))
        return where.sealer.unpack_call(entry.body(where.sealer))

    def headers() -> dict[str, str]:
        return {key: value for key, value in call()[2].items() if key != SCHEDULED_FOR}

    return replace(record, contents=Contents(lambda: call()[:2], headers))
