"""The tables, and the migrations that create them."""

import os
from collections.abc import Iterable

from taskferry.store.dialect import Session
from taskferry.store.schedule_tables import SCHEDULE_TABLES

# Jobs that are neither ready nor running. Queries repeat it to qualify for the partial index.
AT_REST = "state NOT IN ('queued', 'running')"
EXPIRABLE = "expires_at IS NOT NULL AND attempt = 0 AND finished_at IS NULL"
# Naming run_at keeps other queries for scheduled jobs off this index.
DUE = "state = 'scheduled' AND run_at IS NOT NULL"
# An even sample of the finished jobs. The large prime keeps it out of step with users' loops.
SAMPLED = "finished_at IS NOT NULL AND id % 1009 < 63"
JOBS_PER_SAMPLE = 1009 / 63


def among(states: Iterable[str]) -> str:
    """The condition for some of the known states, in a form that reaches no index."""
    names = ", ".join(f"'{state}'" for state in sorted(states))
    # Planners take this test to pass nearly every row, and so keep to the order asked for.
    return f"CASE WHEN state IN ({names or 'NULL'}) THEN 1 END IS NOT NULL"


def of_payload(expression: str) -> str:
    """An expression on a job's `payload`, wherever that is kept."""
    aside = f"SELECT {expression} FROM taskferry_payloads WHERE job_id = id"
    return f"coalesce({expression}, ({aside}))"


def earliest(column: str, table: str, condition: str) -> str:
    """Like min(), but it reads one entry of an index whatever the planner believes."""
    return f"SELECT {column} FROM {table} WHERE {condition} ORDER BY {column} LIMIT 1"


# Times are seconds since the epoch. Every index but the primary key is partial, so a plain job is
# in just one at a time, and finished jobs never slow a claim.
_INITIAL = (
    "CREATE TABLE taskferry_meta (version INTEGER NOT NULL, identity {text} NOT NULL)",
    # attempt: starts so far. spent: those that count against max_attempts. pending: parents yet
    # to succeed. broken: parents that ended otherwise. parked: waiting behind its limit.
    # The blobs come last, so that reading any other column never pages through them.
    """CREATE TABLE taskferry_jobs (
        id {bigint} PRIMARY KEY,
        state {text} NOT NULL,
        queue {text} NOT NULL,
        task {text} NOT NULL,
        priority INTEGER NOT NULL DEFAULT 0,
        attempt INTEGER NOT NULL DEFAULT 0,
        spent INTEGER NOT NULL DEFAULT 0,
        losses INTEGER NOT NULL DEFAULT 0,
        links INTEGER NOT NULL DEFAULT 0,
        pending INTEGER NOT NULL DEFAULT 0,
        broken INTEGER NOT NULL DEFAULT 0,
        parked INTEGER NOT NULL DEFAULT 0,
        cancelling INTEGER NOT NULL DEFAULT 0,
        created_at {real} NOT NULL,
        run_at {real},
        expires_at {real},
        started_at {real},
        finished_at {real},
        worker {text},
        policy {text} NOT NULL DEFAULT '',
        dedup_key {text},
        limit_key {text},
        group_name {text},
        batch {text},
        label {text},
        schedule {text},
        progress {text},
        payload {blob},
        result {blob}
    )""",
    """CREATE INDEX taskferry_jobs_ready ON taskferry_jobs (queue, parked, priority DESC, id)
        WHERE state = 'queued'""",
    """CREATE INDEX taskferry_jobs_running ON taskferry_jobs (worker, cancelling)
        WHERE state = 'running'""",
    f"""CREATE INDEX taskferry_jobs_at_rest ON taskferry_jobs (state, queue, finished_at, spent)
        WHERE {AT_REST}""",
    f"""CREATE INDEX taskferry_jobs_sample ON taskferry_jobs (state, queue, finished_at)
        WHERE {SAMPLED}""",
    f"CREATE INDEX taskferry_jobs_due ON taskferry_jobs (run_at) WHERE {DUE}",
    f"CREATE INDEX taskferry_jobs_expiry ON taskferry_jobs (expires_at) WHERE {EXPIRABLE}",
    """CREATE UNIQUE INDEX taskferry_jobs_dedup ON taskferry_jobs (task, dedup_key)
        WHERE dedup_key IS NOT NULL""",
    """CREATE INDEX taskferry_jobs_group ON taskferry_jobs (group_name, id)
        WHERE group_name IS NOT NULL""",
    "CREATE INDEX taskferry_jobs_label ON taskferry_jobs (label, id) WHERE label IS NOT NULL",
    """CREATE INDEX taskferry_jobs_parked ON taskferry_jobs (limit_key, queue, priority DESC, id)
        WHERE parked = 1""",
    # The payloads that `Session.keep_apart` left out of their jobs' rows.
    "CREATE TABLE taskferry_payloads (job_id {bigint} PRIMARY KEY, payload {blob} NOT NULL)",
    # Only attempts that did not succeed: the job's own row describes the one that did.
    """CREATE TABLE taskferry_attempts (
        job_id {bigint} NOT NULL,
        number INTEGER NOT NULL,
        outcome {text} NOT NULL,
        worker {text},
        started_at {real},
        finished_at {real},
        error_type {text},
        error_message {text},
        traceback {text},
        PRIMARY KEY (job_id, number)
    )""",
    "CREATE INDEX taskferry_attempts_error ON taskferry_attempts (error_type, job_id)",
    # position: the parent's place among the child's parents, or -1 if the child is its hook.
    """CREATE TABLE taskferry_edges (
        child {bigint} NOT NULL,
        position INTEGER NOT NULL,
        parent {bigint} NOT NULL,
        PRIMARY KEY (child, position)
    ) {clustered}""",
    "CREATE INDEX taskferry_edges_parent ON taskferry_edges (parent)",
    """CREATE TABLE taskferry_workflows (
        id {text} PRIMARY KEY,
        name {text} NOT NULL,
        created_at {real} NOT NULL
    ) {clustered}""",
    "CREATE INDEX taskferry_workflows_name ON taskferry_workflows (name, id)",
    # starts: recent starts as JSON. wake_at: when to look again at the jobs parked behind it.
    """CREATE TABLE taskferry_limits (
        name {text} PRIMARY KEY,
        starts {text} NOT NULL,
        crowded INTEGER NOT NULL,
        wake_at {real},
        idle_at {real} NOT NULL
    ) {clustered}""",
    "CREATE INDEX taskferry_limits_wake ON taskferry_limits (wake_at) WHERE wake_at IS NOT NULL",
    """CREATE TABLE taskferry_workers (
        id {text} PRIMARY KEY,
        host {text} NOT NULL,
        pid INTEGER NOT NULL,
        queues {text},
        slots INTEGER NOT NULL,
        in_process INTEGER NOT NULL,
        default_attempts INTEGER NOT NULL,
        memory {bigint},
        started_at {real} NOT NULL,
        heartbeat_at {real} NOT NULL,
        lease_until {real} NOT NULL
    ) {clustered}""",
    "CREATE TABLE taskferry_paused (queue {text} PRIMARY KEY) {clustered}",
    # sent, seen: the numbers of the latest ticket sent to the engine, and the latest to arrive.
    """CREATE TABLE taskferry_tickets (
        queue {text} PRIMARY KEY,
        sent {bigint} NOT NULL,
        seen {bigint} NOT NULL,
        moved_at {real} NOT NULL
    ) {clustered}""",
)

MIGRATIONS: tuple[tuple[str, ...], ...] = (_INITIAL + SCHEDULE_TABLES,)
VERSION = len(MIGRATIONS)


def installed(db: Session) -> tuple[int, str]:
    """The schema's version, 0 if there is none, and the store's random identity."""
    if "taskferry_meta" not in db.tables():
        return 0, ""
    ((version, identity),) = db.rows("SELECT version, identity FROM taskferry_meta")
    return version, identity


def migrate(db: Session) -> int:
    """Apply what is missing, and return the version found. It is safe to repeat and to race."""
    db.lock("migrate")
    found, _ = installed(db)
    for statements in MIGRATIONS[found:]:
        for statement in statements:
            db.run(statement)
    if not found:
        for statement in db.add_extras:
            db.run(statement)
        db.run("INSERT INTO taskferry_meta VALUES (?, ?)", VERSION, os.urandom(8).hex())
    elif found < VERSION:
        db.run("UPDATE taskferry_meta SET version = ?", VERSION)
    return found
