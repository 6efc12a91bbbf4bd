"""Options that several commands share."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import click

from taskferry.cli.context import backend_option, stacked
from taskferry.cli.escaping import plain
from taskferry.model.errors import InvalidOption
from taskferry.model.limit import Limit
from taskferry.model.options import queue_name
from taskferry.model.retry import Retry
from taskferry.model.state import State

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# What other queues call these states.
_SYNONYMS = {
    "pending": [State.WAITING, State.SCHEDULED, State.QUEUED],
    "completed": [State.SUCCEEDED],
}


def _split(values: Iterable[str]) -> list[str]:
    """The values of a repeatable option, which may also be separated by commas."""
    return [name.strip() for each in values for name in each.rstrip(", ").split(",")]


def _states(_: click.Context, __: click.Parameter, values: Iterable[str]) -> list[State] | None:
    names = [name.lower() for name in _split(values)]
    return [state for name in names for state in _SYNONYMS.get(name) or [State.parse(name)]] or None


def _pairs(_: click.Context, __: click.Parameter, values: Iterable[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for given in values:
        name, equals, value = given.partition("=")
        if not equals or not (name := name.strip()):
            raise click.BadParameter(f"Write NAME=VALUE, not {given!r:.80}.")
        if name in pairs:
            raise click.BadParameter(f"{plain(name)} is given twice.")
        pairs[name] = value
    return pairs


def pairs_option(*names: str, metavar: str, help: str) -> Decorator:
    return click.option(*names, multiple=True, callback=_pairs, metavar=metavar, help=help)


state_filter: Decorator = click.option(
    "--state",
    "--status",
    "state",
    multiple=True,
    callback=_states,
    metavar="STATE",
    shell_complete=lambda _, __, typed: [state for state in State if state.startswith(typed)],
    help=f"Repeatable: {', '.join(State)}.",
)


def queues_option(help: str) -> Decorator:
    return click.option(
        "--queue",
        "-q",
        "queues",
        multiple=True,
        callback=lambda _, __, values: [queue_name(name) for name in _split(values)],
        metavar="NAME",
        help=f"{help} Repeatable.",
    )


def _only(_: click.Context, __: click.Parameter, values: Sequence[str]) -> str | None:
    # Click would keep the last, and the user would believe that both had been dealt with.
    if len(values) > 1:
        raise click.BadParameter("It takes one value. Run the command once for each.")
    return values[0] if values else None


_filter = partial(click.option, multiple=True, callback=_only)
filters: Decorator = stacked(
    _filter("--queue", "-q", metavar="NAME", help="Only jobs on this queue."),
    _filter("--task", metavar="MODULE:NAME", help="Only jobs of this task."),
    _filter("--group", metavar="NAME", help="Only this group, map or workflow."),
    _filter("--error", metavar="TYPE", help="Only jobs whose last error has this type."),
    backend_option,
)


def _age(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    # Meant as days and read as seconds, it would delete nearly everything.
    if value is not None and value.strip().replace(".", "").isdecimal() and value.strip("0. "):
        raise click.BadParameter(f"Say what {value} counts, as in {value}d or {value}s.")
    return value


age_filter: Decorator = click.option(
    "--older-than",
    "--before",
    "older_than",
    callback=_age,
    metavar="TIME",
    help="Only jobs that finished this long ago, as in 7d.",
)

# A task, its arguments, and the options that suit both one job and a schedule's.
job_options: Decorator = stacked(
    click.argument("task"),
    click.argument("args", nargs=-1),
    pairs_option("--param", "-p", "params", metavar="NAME=VALUE", help="A keyword argument."),
    click.option("--queue", "-q", metavar="NAME", help="Default: the task's own, or 'default'."),
    click.option("--priority", type=int, help="Higher runs first."),
    click.option("--max-attempts", type=int, help="Runs in all, the first included."),
    click.option("--retry-delay", metavar="TIME", help="The wait before the first retry."),
    click.option("--timeout", metavar="TIME", help="Stop an attempt that runs this long."),
    click.option("--expires", metavar="TIME", help="Give up if it has not started by then."),
    click.option("--label", metavar="TEXT", help="Shown with the job."),
    click.option("--name", "job_name", metavar="TEXT", help="GigQ's word for --label."),
    click.option("--description", metavar="TEXT", help="More words for the label."),
    click.option("--group", metavar="NAME", help="A name to find related jobs by."),
    click.option("--hook", metavar="MODULE:NAME", help="A task to run with the finished job."),
    click.option("--limit-key", metavar="KEY", help="Jobs with one key share a limit."),
    click.option("--limit-concurrency", type=int, help="At most this many of them run at once."),
    click.option("--limit-rate", metavar="RATE", help="They start at most so often, as in 100/m."),
    backend_option,
)


def read_job_options(given: dict[str, Any], usual: Retry | None) -> dict[str, Any]:
    """From flags to the options of a submit. `usual` is the task's own retry policy."""
    options = {name: value for name, value in given.items() if value is not None}
    parts = ("label", "job_name", "description")
    if words := [each for name in parts if (each := options.pop(name, None))]:
        options["label"] = ": ".join(words)
    if (delay := options.pop("retry_delay", None)) is not None:
        usual = usual or Retry()
        longest = max(Retry(delay).delay, usual.max_delay)
        options["retry"] = Retry(delay, usual.factor, longest, usual.jitter, usual.on, usual.unless)
    key, *caps = (options.pop(f"limit_{part}", None) for part in ("key", "concurrency", "rate"))
    if key is not None:
        options["limit"] = Limit(key, *caps)
    elif caps != [None, None]:
        raise InvalidOption("A limit needs --limit-key, to say which jobs share it.")
    return options
