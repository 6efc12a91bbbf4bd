"""django-q2's functions that queue work."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from django.utils import timezone
from taskferry import EncodeError, InvalidArguments, InvalidOption, Step, Workflow
from taskferry.model.names import task_name

from taskferry_django import hygiene, middleware, signals
from taskferry_django.calls import KEYWORDS, Call, Function, parameters_among
from taskferry_django.conf import current, setting
from taskferry_django.jobs import collate

if TYPE_CHECKING:
    from taskferry_django.models import Schedule

# A job that its caller runs is not yet due, so that workers take it only if the caller dies.
_HELD_BACK = {"delay": 3600, "run_at": None, "max_attempts": 1}
_SCHEDULE_FIELDS = (
    "name",
    "hook",
    "schedule_type",
    "minutes",
    "repeats",
    "next_run",
    "cron",
    "cluster",
    "intended_date_kwarg",
)


def async_task(func: Function = "", /, *args: Any, **kwargs: Any) -> str:
    """Queue a call, and return its job's id. Inside `atomic`, it is part of the transaction."""
    call = Call.read(func or kwargs.pop("func", ""), args, kwargs)
    if links := call.options.pop("chain", None):
        return _submit_chain([call, *map(_link, links)], call.options)[1][0]
    notes = _announce(call)
    sync = _is_sync(call.options)
    task, options = call.native(**_HELD_BACK) if sync else call.native()
    submit = current().tasks.submit
    if not (notes or sync):
        return submit(task, *call.args, kwargs=call.kwargs, **options).id
    return _send(lambda: [submit(task, *call.args, kwargs=call.kwargs, **options)], notes, sync)[0]


def async_iter(func: Function, args_iter: Iterable[Any], **kwargs: Any) -> str:
    """Queue a call for each item, and return the id of the job that gathers their results.

    An item that is a tuple is spread over the parameters.
    """
    if isinstance(args_iter, str | bytes) or not isinstance(args_iter, Iterable):
        raise InvalidArguments(
            f"async_iter() takes a collection of items, not a single {type(args_iter).__name__}."
        )
    calls = [Call.read(func, a if isinstance(a, tuple) else (a,), kwargs) for a in args_iter]
    shared = dict((calls[0] if calls else Call.read(func, (), kwargs)).options)
    for call in calls:
        for name in ("hook", "group", "task_name"):
            call.options.pop(name, None)
    calls.append(Call(collate, (), {}, shared))
    return _submit_steps("iter", calls, shared, lambda steps, last: steps if last else [])[-1]


def async_chain(
    chain: Iterable[Any],
    group: str | None = None,
    cached: bool = False,
    sync: bool | None = None,
    broker: str | None = None,
) -> str:
    """Queue calls that each wait for the one before to succeed, and return their group's name.

    Each is `(func, args, kwargs)`, or the start of that.
    """
    return start_chain(chain, group, sync, broker)[0]


def start_chain(
    chain: Iterable[Any], group: str | None, sync: bool | None, broker: str | None
) -> tuple[str, list[str]]:
    """The group's name, and the ids of its links."""
    if isinstance(chain, str) or not isinstance(chain, Iterable):
        raise InvalidArguments("A chain is a list of links, such as [(func, args, kwargs), ...].")
    shared = {"group": group, "sync": sync, "broker": broker}
    return _submit_chain(list(map(_link, chain)), shared)


def schedule(func: Function = "", /, *args: Any, **kwargs: Any) -> "Schedule":
    """Create a `Schedule`. Keywords that are not its fields are read as `async_task` reads them."""
    from taskferry_django.models import Schedule

    func = func or kwargs.pop("func", "")
    fields = {name: kwargs.pop(name) for name in _SCHEDULE_FIELDS if name in kwargs}
    if both := parameters_among(fields, func, len(args)):
        raise InvalidOption(
            f"{both[0]!r} is both a field of a schedule and a parameter of {task_name(func)}. "
            "Pass the parameter by position, or use Schedule.objects.create(..., kwargs={...})."
        )
    for name in ("minutes", "cron"):
        if fields.get(name) and "schedule_type" not in fields:
            raise InvalidOption(
                f"With {name}= alone the schedule would run once, at once. "
                f"Add schedule_type=Schedule.{name.upper()}."
            )
    made = Schedule(func=func, args=args, kwargs=kwargs, **fields)
    made.save()
    return made


def _link(entry: Any) -> Call:
    parts = list(entry) if isinstance(entry, tuple | list) else [entry]
    if not 1 <= len(parts) <= 3:
        raise InvalidArguments("Each link of a chain must be (func, args, kwargs), or its start.")
    func, args, kwargs = parts + [None] * (3 - len(parts))
    if not isinstance(args, tuple | list):
        args = () if args is None else (args,)
    return Call.read(func, args, kwargs or {})


def _submit_chain(calls: list[Call], shared: dict[str, Any]) -> tuple[str, list[str]]:
    group = str(shared.get("group") or uuid.uuid4().hex)
    for call in calls:
        call.options = {"broker": shared.get("broker"), **call.options, "group": group}
    return group, _submit_steps("chain", calls, shared, lambda steps, _: steps[-1:])


def _submit_steps(
    name: str,
    calls: Sequence[Call],
    shared: dict[str, Any],
    parents: Callable[[list[Step], bool], list[Step]],
) -> list[str]:
    workflow, sync = Workflow(name), _is_sync(shared)
    notes = [_announce(call) for call in calls if call.func is not collate]
    for call in calls:
        task, options = call.native(**_HELD_BACK) if sync else call.native()
        depends_on = parents(workflow.steps, call is calls[-1])
        workflow.add_task(task, *call.args, kwargs=call.kwargs, depends_on=depends_on, **options)
    # Steps share their notes, and later ones may need a result.
    common = {k: v for k, v in (notes[0] if notes else {}).items() if k not in ("name", "save")}
    return _send(lambda: workflow.submit_all(current()), common, sync)


def _is_sync(options: dict[str, Any]) -> bool:
    return setting().sync or bool(options.get("sync"))


def _announce(call: Call) -> dict[str, Any]:
    """Send `pre_enqueue`, apply what its receivers change, and return the notes for the worker."""
    options, notes = call.options, {}
    if signals.pre_enqueue.receivers:
        task = {**options, "func": call.func, "args": tuple(call.args), "kwargs": call.kwargs}
        task.update(name=task.pop("task_name", None), started=timezone.now())
        signals.pre_enqueue.send(signals.SENDER, task=task)
        call.func, call.args, call.kwargs = task.pop("func"), task.pop("args"), task.pop("kwargs")
        task["task_name"] = task.pop("name")
        del task["started"]
        options.update({key: task.pop(key) for key in list(task) if key in {*options, *KEYWORDS}})
        notes = task
    return notes | call.notes()


def _send(submit: Callable[[], Iterable[Any]], notes: dict[str, Any], sync: bool) -> list[str]:
    try:
        token = middleware.notes.set(msgspec.json.encode(notes).decode() if notes else "")
    except TypeError as error:
        raise EncodeError(f"What pre_enqueue adds to a task must fit in JSON: {error}.") from None
    try:
        ids = [handle.id for handle in submit()]
    finally:
        middleware.notes.reset(token)
    if sync:
        from taskferry.testing import run_jobs

        with hygiene.suspended():
            run_jobs(current(), ids)
    return ids
