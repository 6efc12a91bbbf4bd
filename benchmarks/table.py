"""Who is compared with whom, on how many jobs, and the ratio that Taskferry aims for."""

from dataclasses import replace

from benchmarks.rows import Contender, Row, Trial, on_store


def taskferry(variant: str, server: str | None = None) -> Contender:
    return Contender("Taskferry", "taskferry", variant, server)


HUEY = Contender(
    "Huey",
    "huey",
    note="A process per CPU, default polling. It deletes a job as it takes it: a crash loses it.",
)
HUEY_NO_FSYNC = Contender("Huey, no fsync", "huey", "no-fsync", note="Power loss can lose jobs.")
GIGQ = Contender(
    "GigQ",
    "gigq",
    note="A thread per CPU. A workflow is not submitted atomically, and its time grows with the "
    "square of its size, so GigQ gets a smaller one, which favours it.",
)
FLEXIQ = Contender("flexiq", "flexiq", note="Does not sync each commit: power loss can lose jobs.")
PGQUEUER = Contender(
    "PgQueuer",
    "pgqueuer",
    server="postgres",
    note="asyncpg, uvloop, batches of 100. Payloads are raw bytes, no result is stored, and the "
    "job runs on the event loop.",
)
PROCRASTINATE = Contender(
    "Procrastinate", "procrastinate", server="postgres", note="Concurrency 8. Stores no result."
)
DRAMATIQ = Contender(
    "Dramatiq",
    "dramatiq",
    server="redis",
    note="Prefetch 256. Stores no result, and Redis does not sync each write.",
)
CELERY = Contender(
    "Celery",
    "celery",
    server="redis",
    note="Late acknowledgement, prefetch 64 per process, one producer for bulk. Stores no result.",
)
CELERY_RESULTS = Contender(
    "Celery with results", "celery", "results", "redis", "Results go to Redis, without a sync."
)
DJANGO_Q = Contender(
    "django-q2",
    "django",
    "q2",
    note="Django's default SQLite settings for both libraries, or persistent connections to "
    "PostgreSQL. The cluster is quiet and keeps every result, in SQLite if MongoDB is the broker.",
)
DJANGO_Q_WAL = Contender("django-q2, WAL", "django", "q2+wal", note="The same, with WAL for both.")
DJANGO_Q_TUNED = Contender(
    "django-q2, tuned",
    "django",
    "q2+tuned",
    note="WAL and persistent connections for both. Batches of 100, 10 ms polling, no recycling.",
)


def sqlite_rows() -> list[Row]:
    def ours(load: str, count: int) -> Trial:
        return Trial(on_store("sqlite"), load, count)

    bulk, huey = ours("bulk", 100_000), Trial(HUEY, "loop", 2_500)
    huey_threads = Trial(HUEY, "threads", 2_500)
    wakes = [Trial(each, "loop", 15, "race.wake") for each in (on_store("sqlite"), HUEY)]
    unsynced = Trial(taskferry("sqlite-process"), "loop", 15_000)
    return [
        Row("sqlite drain", "drain", bulk, huey, 25),
        Row("sqlite drain", "drain", bulk, Trial(HUEY_NO_FSYNC, "loop", 8_000)),
        Row("sqlite drain", "drain", bulk, Trial(GIGQ, "loop", 1_000)),
        Row("sqlite submit", "submit", ours("loop", 5_000), huey, 1.3),
        Row("sqlite submit, 16 threads", "submit", ours("threads", 10_000), huey_threads, 3),
        Row("sqlite submit, 64 coroutines", "submit", ours("coroutines", 10_000), huey_threads, 3),
        Row("sqlite submit, process-safe", "submit", unsynced, Trial(FLEXIQ, "loop", 2_000), 2),
        Row("sqlite bulk", "submit", bulk, Trial(FLEXIQ, "bulk", 3_000), 3),
        Row("sqlite wake", "wake", *wakes, 25, "ms"),
        Row(
            "sqlite workflow", "total", ours("workflow", 10_000), Trial(GIGQ, "workflow", 1000), 20
        ),
    ]


def postgres_rows() -> list[Row]:
    ours = on_store("postgres")
    loop, bulk = Trial(ours, "loop", 2_500), Trial(ours, "bulk", 40_000)
    pgqueuer, procrastinate = Trial(PGQUEUER, "bulk", 15_000), Trial(PROCRASTINATE, "loop", 800)
    # The others drain right after a bulk load, before the planner has any statistics.
    analyzed = [replace(each, probe="race.analyzed") for each in (bulk, pgqueuer)]
    return [
        Row("postgres drain", "drain", *analyzed, 2),
        Row("postgres drain, new table", "drain", bulk, pgqueuer, 2),
        Row("postgres drain, new table", "drain", bulk, procrastinate),
        Row("postgres submit", "submit", loop, procrastinate, 2),
        Row("postgres submit", "submit", loop, Trial(PGQUEUER, "loop", 1_500), 1),
        Row("postgres bulk", "submit", bulk, pgqueuer, 2),
    ]


def adapter_rows(engine: Contender, count: int, bulk: str, bulk_target: float) -> list[Row]:
    name, ours = engine.module, taskferry(engine.module, engine.server)
    loops = Trial(ours, "loop", count), Trial(engine, "loop", count)
    bulks = Trial(ours, "bulk", count), Trial(engine, bulk, count)
    return [
        Row(f"{name} submit", "submit", *loops, 0.95),
        Row(f"{name} bulk", "submit", *bulks, bulk_target),
        Row(f"{name} drain", "drain", *loops, 0.95),
    ]


def django_rows(database: str, drain_target: float) -> list[Row]:
    def pair(peer: Contender) -> list[Trial]:
        peer = replace(peer, server=None if database == "sqlite" else database)
        ours = replace(peer, name="Taskferry", variant=peer.variant.replace("q2", "taskferry"))
        return [Trial(replace(ours, note=""), "loop", 4_000), Trial(peer, "loop", 300)]

    name = f"django {database}"
    rows = [
        Row(f"{name} drain", "drain", *pair(DJANGO_Q), drain_target),
        Row(f"{name} drain", "drain", *pair(DJANGO_Q_TUNED)),
    ]
    if database == "sqlite":
        for peer, target in ((DJANGO_Q, 4), (DJANGO_Q_WAL, None), (DJANGO_Q_TUNED, None)):
            rows.append(Row(f"{name} async_task", "submit", *pair(peer), target))
    return rows


_ROWS = [
    *sqlite_rows(),
    *postgres_rows(),
    *adapter_rows(DRAMATIQ, 4_000, "loop", 3),
    Row(
        "dramatiq with store drain",
        "drain",
        Trial(taskferry("dramatiq-store", "redis"), "bulk", 10_000),
        Trial(CELERY_RESULTS, "loop", 1_200),
        3,
    ),
    *adapter_rows(PROCRASTINATE, 800, "bulk", 0.95),
    Row(
        "procrastinate drain, analyzed",
        "drain",
        Trial(taskferry("procrastinate", "postgres"), "bulk", 1_500, "race.analyzed"),
        Trial(PROCRASTINATE, "bulk", 1_500, "race.analyzed"),
        0.95,
    ),
    *adapter_rows(CELERY, 3_000, "bulk", 0.95),
    *django_rows("sqlite", 50),
    *django_rows("postgres", 50),
    *django_rows("mongodb", 5),
]
ROWS = [replace(row, name=f"{row.name} vs {row.other.contender.name}") for row in _ROWS]
