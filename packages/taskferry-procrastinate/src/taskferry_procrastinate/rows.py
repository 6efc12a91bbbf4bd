"""How a Taskferry job is kept in `procrastinate_jobs`, and the statements that change it."""

import re
from datetime import UTC
from typing import Any, Final

import msgspec
from taskferry import Attempt, Job, Outcome, State

TASK_NAME: Final = "taskferry_execute"


class Args(msgspec.Struct, frozen=True):
    """The `args` column. The body stays one string, because JSONB would alter its values."""

    task: str
    # Random, so that an id never matches a row of the same number in another database.
    key: str
    body: str
    expires_at: float | None = None
    failures: tuple[Attempt, ...] = ()
    losses: int = 0
    expired: bool = False

    @property
    def starts(self) -> int:
        return len(self.failures) + self.losses


def job_id(number: int | None, key: str) -> str:
    return f"{number}-{key}"


def parse_id(id: str) -> dict[str, Any] | None:
    """The reverse of `job_id`, as parameters for `FIND` and `CANCEL`."""
    match = re.fullmatch(r"([1-9][0-9]{0,17})-([0-9a-f]{32})", id)
    return match and {"id": int(match[1]), "key": match[2]}


_INSERT = f"""
INSERT INTO procrastinate_jobs (queue_name, task_name, priority, queueing_lock, scheduled_at, args)
SELECT %(queue)s, '{TASK_NAME}', %(priority)s, %(lock)s,
    statement_timestamp() + make_interval(secs => nullif(%(delay)s::float8, 0)),
    %(shared)s::jsonb || jsonb_build_object('body', body)
FROM json_array_elements_text(%(bodies)s::json) AS body"""

INSERT = f"WITH new AS ({_INSERT} RETURNING id) SELECT array_agg(id ORDER BY id) FROM new"

# Unlike Procrastinate's own statement, this does not abort the caller's transaction on a twin.
INSERT_UNLESS_TWIN = f"""{_INSERT}
ON CONFLICT (queueing_lock) WHERE status = 'todo' DO NOTHING RETURNING id, args->>'key'"""

# A twin that can only expire gives up the key instead of standing in for the new job.
FIND_TWIN = """
WITH expired AS (
    UPDATE procrastinate_jobs SET queueing_lock = NULL
    WHERE queueing_lock = %(lock)s AND status = 'todo'
        AND (args->>'expires_at')::float8 <= extract(epoch FROM statement_timestamp())
    RETURNING id
)
SELECT id, args->>'key' FROM procrastinate_jobs
WHERE queueing_lock = %(lock)s AND status = 'todo' AND id NOT IN (SELECT id FROM expired)"""

_THIS_JOB = "WHERE id = %(id)s AND args->>'key' = %(key)s"

FIND = f"""
SELECT status::text, abort_requested, scheduled_at > statement_timestamp(), queue_name, priority,
    scheduled_at, args::text,
    (SELECT ARRAY[min(at) FILTER (WHERE type = 'deferred'),
                  max(at) FILTER (WHERE type = 'started'),
                  max(at) FILTER (WHERE type IN ('succeeded', 'failed', 'cancelled', 'aborted'))]
     FROM procrastinate_events WHERE job_id = job.id)
FROM procrastinate_jobs AS job {_THIS_JOB}"""

# Procrastinate's own function does not say whether it was in time.
CANCEL = f"""
UPDATE procrastinate_jobs SET abort_requested = (status = 'doing'),
    status = CASE WHEN status = 'todo' THEN 'cancelled' ELSE status END
{_THIS_JOB} AND status IN ('todo', 'doing') RETURNING status::text"""

# Procrastinate's own function. It answers with a row of nulls if there is no job.
CLAIMED = (
    *("id", "status", "task_name", "args", "queue_name", "priority", "scheduled_at", "attempts"),
    *("lock", "queueing_lock", "worker_id"),
)
CLAIM = f"""
SELECT {", ".join(CLAIMED)} FROM procrastinate_fetch_job_v2(%(queues)s::varchar[], %(worker)s)
WHERE id IS NOT NULL"""

# It finds nothing if the job has meanwhile been taken from this worker.
_STILL_MINE = "WHERE id = %(id)s AND status = 'doing' AND worker_id = %(worker)s"

AMEND = f"""
UPDATE procrastinate_jobs SET queueing_lock = NULL, args = args || %(changes)s::jsonb
{_STILL_MINE} RETURNING id"""

SUCCEED = f"""
SELECT procrastinate_finish_job_v1(id, 'succeeded', %(delete)s)
FROM (SELECT id FROM procrastinate_jobs {_STILL_MINE} FOR UPDATE) AS mine"""

_REQUEUE = """
UPDATE procrastinate_jobs SET
    status = CASE WHEN abort_requested THEN 'aborted' ELSE 'todo' END::procrastinate_job_status,
    abort_requested = false, queueing_lock = NULL, worker_id = NULL"""

RELEASE = f"""{_REQUEUE}
WHERE status = 'doing' AND worker_id = %(worker)s AND id <> ALL(%(running)s::bigint[])
RETURNING id"""

HEARTBEAT = "SELECT procrastinate_update_heartbeat_v1(%(worker)s)"

# A job on its last chance counts that loss itself, once it has really started.
RECOVER = f"""{_REQUEUE}, attempts = attempts + 1,
    args = CASE WHEN args->'losses' >= to_jsonb(%(last_chance)s::int) THEN args ELSE
        args || jsonb_build_object('losses', coalesce((args->>'losses')::int, 0) + 1) END
WHERE id IN (
    SELECT id FROM procrastinate_jobs
    WHERE status = 'doing' AND task_name = '{TASK_NAME}' AND (worker_id IS NULL OR worker_id IN (
        SELECT id FROM procrastinate_workers
        WHERE last_heartbeat < now() - make_interval(secs => %(lease)s)))
    FOR UPDATE SKIP LOCKED)
RETURNING id, args->>'key', args->>'task'"""

_STATES = {
    "todo": State.QUEUED,
    "doing": State.RUNNING,
    "aborting": State.RUNNING,
    "succeeded": State.SUCCEEDED,
    "failed": State.FAILED,
    "cancelled": State.CANCELLED,
    "aborted": State.CANCELLED,
}
_OUTCOMES = {"doing": Outcome.RUNNING, "succeeded": Outcome.SUCCEEDED, "aborted": Outcome.CANCELLED}


def job_from(id: str, row: tuple[Any, ...]) -> Job:
    """Read a row of `FIND`."""
    status, abort_requested, is_future, queue, priority, run_at, text, times = row
    created_at, started_at, finished_at = (at and at.astimezone(UTC) for at in times)
    args = msgspec.json.decode(text, type=Args)
    state = _STATES[status]
    if state is State.QUEUED and is_future:
        state = State.SCHEDULED
    elif state is State.FAILED and abort_requested:
        # Procrastinate fails a cancelled job that asks for a retry.
        state = State.CANCELLED
    elif state is State.FAILED and args.expired:
        state, started_at = State.EXPIRED, None
    latest = [Attempt(args.starts + 1, _OUTCOMES[status])] if status in _OUTCOMES else []
    return Job(
        id=id,
        task=args.task,
        queue=queue,
        state=state,
        priority=priority,
        created_at=created_at,
        run_at=run_at and run_at.astimezone(UTC),
        started_at=started_at,
        finished_at=finished_at if state.finished else None,
        attempts=(*args.failures, *latest),
        contents=args.body,
    )
