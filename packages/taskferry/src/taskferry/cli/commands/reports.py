"""Commands that report on jobs."""

import sys
from typing import Any

import click

from taskferry.cli import options, output, views
from taskferry.cli.context import backend_option, pass_runtime
from taskferry.cli.exits import Exit
from taskferry.cli.output import json_option, note, say, say_json
from taskferry.client.jobs import MOST_FAILURES
from taskferry.client.runtime import Runtime
from taskferry.model.durations import seconds
from taskferry.model.errors import JobNotFound, WaitTimeout
from taskferry.model.job import Job
from taskferry.model.state import State
from taskferry.model.text import redact


@click.command()
@click.argument("id")
@json_option
@pass_runtime
def status(runtime: Runtime, id: str, as_json: bool) -> None:
    """Show a job, with its arguments, result and attempts."""
    job = _job(runtime, id)
    stored = runtime.backends.locate(job.id).setup.store
    arguments, value = runtime.jobs.preview(job) if stored else (None, None)
    if as_json:
        say_json(job.as_dict() | {"arguments": arguments, "result": value})
        return
    details = {
        "Id": job.id,
        "Task": job.task,
        "Arguments": arguments or None,
        "Label": job.label,
        "State": job.state,
        "Progress": _progress(job),
        "Result": value,
        "Queue": job.queue,
        "Priority": job.priority or None,
        "Group": job.group,
        "Schedule": job.schedule,
        "Max attempts": job.max_attempts,
        "Timeout": job.timeout and f"{job.timeout:g}s",
        "Limit": job.limit_key,
        "Hook": job.hook,
        "Submitted": job.created_at,
        "Due": job.run_at,
        "Expires": job.expires_at,
        "Started": job.started_at,
        "Finished": job.finished_at,
    }
    click.echo(output.fields(details))
    if job.attempts:
        rows = [(a.number, a.outcome, a.started_at, a.worker, a.error) for a in job.attempts]
        click.echo("\n" + output.table(["attempt", "outcome", "started", "worker", "error"], rows))
    if job.error:
        say(redact(f"\n{job.error.traceback.rstrip() or job.error}"))


def _job(runtime: Runtime, id: str) -> Job:
    try:
        return runtime.get(runtime.jobs.complete(id)).info()
    except JobNotFound:
        # `submit --from` prints a group's id where `submit` prints a job's.
        if id.strip() and runtime.backends.stored and runtime.jobs.list(group=id, limit=1):
            raise JobNotFound(
                f"{id!r} is a group, not a job. Use `list --group` or `result --group`."
            ) from None
        raise


def _progress(job: Job) -> str | None:
    if job.progress is None:
        return None
    total = "" if job.progress.total is None else f" of {job.progress.total:.15g}"
    return f"{job.progress.done:.15g}{total} {job.progress.note or ''}".rstrip()


@click.command()
@click.argument("id")
@click.option("--group", is_flag=True, help="ID names a group. Print each result, in order.")
@click.option("--wait", is_flag=True, help="Wait for it to finish.")
@click.option("--timeout", metavar="TIME", help="Wait, but no longer than this.")
@json_option
@pass_runtime
def result(
    runtime: Runtime, id: str, group: bool, wait: bool, timeout: str | None, as_json: bool
) -> None:
    """Print what a job returned."""
    patience = seconds(timeout, "--timeout") if timeout else None if wait else 0
    try:
        if group:
            values = runtime.group(id).results(patience)
        else:
            id = _job(runtime, id).id
            values = [runtime.get(id).result(patience)]
    except WaitTimeout:
        why = f"list --group {id}" if group else f"explain {id}"
        note(f"It has not finished. Use --wait, or see `taskferry {why}`.")
        sys.exit(Exit.UNFINISHED)
    for value in values:
        output.say_value(value, as_json)


@click.command("list")
@options.state_filter
@options.filters
@options.age_filter
@click.option("--limit", "-n", type=click.IntRange(1, 10**6), default=50, help="Default: 50.")
@click.option("--after", metavar="ID", help="Go on from this job, the last of the page before.")
@click.option("--ids", "only_ids", is_flag=True, help="Print only the ids.")
@json_option
@pass_runtime
def list_jobs(
    runtime: Runtime, limit: int, after: str | None, only_ids: bool, as_json: bool, **filters: Any
) -> None:
    """List jobs, newest first."""
    after = after and runtime.jobs.complete(after)
    found = runtime.jobs.list(limit=limit + 1, after=after, **filters)
    jobs = found[:limit]
    if as_json:
        say_json([job.id if only_ids else job.as_dict() for job in jobs])
    elif not jobs:
        _note_nothing(runtime, "jobs", filters)
    elif only_ids:
        say("\n".join(job.id for job in jobs))
    else:
        rows = [
            (job.id, job.state, job.queue, job.task, output.ago(job.created_at), _remark(job))
            for job in jobs
        ]
        click.echo(output.table(["id", "state", "queue", "task", "submitted", "note"], rows))
    if len(found) > limit:
        note(f"There are more. Raise --limit, or add --after {jobs[-1].id}")


def _note_nothing(runtime: Runtime, what: str, filters: dict[str, Any]) -> None:
    note(f"No {what} match." if any(filters.values()) else f"No {what}.")
    views.note_unknown_queue(runtime, filters["queue"], filters["backend"])


def _remark(job: Job) -> str:
    progress = _progress(job) if job.state is State.RUNNING else None
    return "; ".join(str(part) for part in (job.label, progress, job.error) if part)


@click.command()
@backend_option
@json_option
@pass_runtime
def stats(runtime: Runtime, backend: str | None, as_json: bool) -> None:
    """Count jobs by queue and state."""
    counts = runtime.jobs.stats(backend)
    if as_json:
        queues = {name: dict.fromkeys(State, 0) | states for name, states in counts.queues.items()}
        totals = {"total": counts.total, "states": counts.states}
        say_json(totals | {"queues": queues, "paused": counts.paused})
    else:
        click.echo(views.queue_table(counts))


@click.command()
@click.argument("id")
@json_option
@pass_runtime
def explain(runtime: Runtime, id: str, as_json: bool) -> None:
    """Say why a job is not running, and what would move it."""
    job = _job(runtime, id)
    reasons = runtime.jobs.explain(job)
    if as_json:
        say_json({"id": job.id, "state": job.state, "reasons": reasons.split("\n")})
    else:
        say(redact(reasons))


@click.command()
@options.filters
@json_option
@pass_runtime
def failures(runtime: Runtime, as_json: bool, **filters: Any) -> None:
    """Group failed jobs by task and cause."""
    groups = runtime.jobs.failures(**filters)
    if as_json:
        say_json(groups)
    elif not groups:
        _note_nothing(runtime, "failed jobs", filters)
    else:
        rows = [
            (g.count, g.task, g.latest_id, output.ago(g.latest_at), f"{g.type}: {g.message}")
            for g in groups
        ]
        click.echo(output.table(["jobs", "task", "latest", "failed", "error"], rows))
        note("To run a group again: taskferry requeue --task TASK --error TYPE")
    if sum(group.count for group in groups) >= MOST_FAILURES:
        note(f"Only the newest {MOST_FAILURES:,} failures of a store are counted.")
