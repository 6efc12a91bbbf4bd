"""`taskferry schedule`."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import click

from taskferry.cli import options, output
from taskferry.cli.context import current_runtime, pass_runtime
from taskferry.cli.orders import prepare, refuse_misplaced_name
from taskferry.cli.output import json_option, note, say, say_json
from taskferry.client.runtime import Runtime
from taskferry.model.schedule import CATCH_UP, TIMING, Schedule

_UPCOMING = 3


@click.group()
def schedule() -> None:
    """Manage jobs that submit themselves."""


@schedule.command("set")
@click.argument("name")
@click.option("--cron", metavar="RULE", help="As in '0 9 * * mon-fri' or @daily.")
@click.option("--every", metavar="TIME", help="As in 30s, 6h, 1mo or 1y.")
@click.option("--at", metavar="MOMENT", help="Just once, as in 2030-01-31T09:00Z.")
@click.option("--timezone", default="UTC", metavar="ZONE", help="As in Europe/Paris. Default: UTC.")
@click.option("--start", metavar="MOMENT", help="When the rule begins.")
@click.option("--repeats", type=int, help="Stop after this many runs.")
@click.option(
    "--catch-up",
    type=click.Choice(CATCH_UP, case_sensitive=False),
    default="once",
    help="Which ticks get a job if no worker was there for them. Default: once.",
)
@click.option("--overlap", is_flag=True, help="Run even if the last job has not finished.")
@options.job_options
@json_option
def set_schedule(
    name: str,
    task: str,
    args: Sequence[str],
    params: Mapping[str, str],
    as_json: bool,
    **flags: Any,
) -> None:
    """Create or replace a schedule. Arguments are as for submit."""
    runtime = current_runtime()
    rule = {key: flags.pop(key) for key in TIMING}
    chosen, parameters, rest = prepare(runtime, task, flags)
    values, keywords = parameters.read_words(args, params)
    refuse_misplaced_name(flags, parameters, (values, keywords))
    made = runtime.schedules.set(name, chosen, *values, kwargs=keywords, **rule, **rest)
    _show(runtime, made, as_json)


@schedule.command("list")
@json_option
@pass_runtime
def list_schedules(runtime: Runtime, as_json: bool) -> None:
    """List schedules, with their next runs."""
    found = runtime.schedules.list()
    if as_json:
        say_json([each.as_dict() for each in found])
    elif not found:
        note("No schedules.")
    else:
        rows = [
            (s.name, s.task, s.description, _local(s.next_run, s), s.runs, _remark(s))
            for s in found
        ]
        click.echo(output.table(["name", "task", "rule", "next run", "runs", "note"], rows))


@schedule.command()
@click.argument("name")
@json_option
@pass_runtime
def show(runtime: Runtime, name: str, as_json: bool) -> None:
    """Show a schedule, and its next runs."""
    _show(runtime, runtime.schedules.get(name), as_json)


@schedule.command()
@click.argument("name")
@json_option
@pass_runtime
def pause(runtime: Runtime, name: str, as_json: bool) -> None:
    """Stop a schedule making jobs."""
    _show(runtime, runtime.schedules.pause(name), as_json)


@schedule.command()
@click.argument("name")
@json_option
@pass_runtime
def resume(runtime: Runtime, name: str, as_json: bool) -> None:
    """Let a schedule go on from its next tick."""
    _show(runtime, runtime.schedules.resume(name), as_json)


@schedule.command()
@click.argument("name")
@json_option
@pass_runtime
def delete(runtime: Runtime, name: str, as_json: bool) -> None:
    """Remove a schedule. Its jobs stay."""
    runtime.schedules.delete(name)
    if as_json:
        say_json({"deleted": name})
    else:
        say(f"Deleted schedule {name!r}.")


@schedule.command()
@click.argument("name")
@json_option
@pass_runtime
def run(runtime: Runtime, name: str, as_json: bool) -> None:
    """Queue one extra job now, and print its id."""
    output.say_id(runtime.schedules.run_now(name).id, as_json)


def _local(moment: datetime | None, record: Schedule) -> str:
    """In the schedule's own zone, where it can be held against the rule."""
    # A schedule that a worker paused may have a zone that no longer exists.
    if moment is None or record.timezone == "UTC" or record.paused_reason:
        return output.cell(moment)
    return moment.astimezone(ZoneInfo(record.timezone)).isoformat(" ", "seconds")


def _remark(record: Schedule) -> str:
    if record.paused:
        return f"paused: {record.paused_reason}" if record.paused_reason else "paused"
    if record.next_run is None:
        return "finished"
    return f"{record.skipped:,} skipped: {record.skip_reason}" if record.skipped else ""


def _show(runtime: Runtime, record: Schedule, as_json: bool) -> None:
    upcoming = runtime.schedules.upcoming(record.name, _UPCOMING)
    if as_json:
        say_json(record.as_dict() | {"upcoming": upcoming})
        return
    details = {
        "Name": record.name,
        "Task": record.task,
        "Queue": record.queue,
        "Rule": record.description,
        "Runs": record.runs,
        "Remaining": record.remaining,
        "Last job": record.last_job,
        "Note": _remark(record) or None,
        "Next runs": ", ".join(_local(each, record) for each in upcoming) or None,
    }
    click.echo(output.fields(details))
