"""The tables of schedules."""

# Queries repeat these to qualify for the partial indexes.
ACTIVE = "paused = 0 AND next_run_at IS NOT NULL"
OUTSTANDING = "schedule IS NOT NULL AND finished_at IS NULL"

SCHEDULE_TABLES: tuple[str, ...] = (
    # remaining: what is left of `repeats`. next_run_at: NULL once there is nothing left to run.
    # Its CHECK keeps one bad row from spoiling the query that finds when the others are due.
    # paused_reason: set only if a worker paused it. options: the rest of the jobs' plan, as JSON.
    """CREATE TABLE taskferry_schedules (
        id {bigint} PRIMARY KEY,
        name {text} NOT NULL UNIQUE,
        task {text} NOT NULL,
        queue {text} NOT NULL,
        priority INTEGER NOT NULL,
        cron {text},
        every {text},
        once_at {real},
        timezone {text} NOT NULL,
        start_at {real},
        catch_up {text} NOT NULL,
        overlap INTEGER NOT NULL,
        repeats INTEGER,
        remaining INTEGER,
        next_run_at {real} CHECK (next_run_at BETWEEN -62104060800 AND 253370764800),
        paused INTEGER NOT NULL DEFAULT 0,
        paused_reason {text},
        runs {bigint} NOT NULL DEFAULT 0,
        last_run_at {real},
        last_job {bigint},
        skipped {bigint} NOT NULL DEFAULT 0,
        last_skipped_at {real},
        skip_reason {text},
        created_at {real} NOT NULL,
        policy {text} NOT NULL,
        options {text} NOT NULL,
        payload {blob} NOT NULL
    )""",
    f"CREATE INDEX taskferry_schedules_due ON taskferry_schedules (next_run_at) WHERE {ACTIVE}",
    f"CREATE INDEX taskferry_jobs_outstanding ON taskferry_jobs (schedule) WHERE {OUTSTANDING}",
)
