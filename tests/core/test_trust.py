"""Names come off the wire, and only signed bytes are decoded."""

import fractions
import sqlite3
import sys
from contextlib import closing

import pytest
from taskferry import (
    BadSignature,
    FunctionRegistry,
    State,
    Taskferry,
    TaskferryError,
    TaskNotAllowed,
)
from taskferry.testing.conformance import tasks

from tests.core import jobs
from tests.core.conftest import ALLOWED

FORBIDDEN = [
    "os:system",
    "tests.core.jobs_evil:f",
    "tests.core.jobs:os.system",
    "tests.core.jobs:system",
    "tests.core.jobs:_private",
    "tests.core.jobs:Unprintable",
    "tests.core.jobs:add.__globals__",
    "tests.core.jobs.__main__:main",
    "this:s",
]


@pytest.mark.parametrize("name", FORBIDDEN)
def test_names_outside_the_allowlist_are_refused_at_both_ends(runtime, db, name):
    with pytest.raises(TaskNotAllowed):
        runtime.tasks.submit(name, "true")
    smuggled, healthy = (
        Taskferry.local(db).tasks.submit(name, "true"),
        runtime.tasks.submit(jobs.add, 1),
    )
    runtime.worker().run(burst=True)
    assert [attempt.error.type for attempt in smuggled.info().attempts] == ["TaskNotAllowed"]
    assert (healthy.result(), "this" in sys.modules) == (1, False)


def test_a_task_needs_no_allowlist_and_a_typo_gets_a_suggestion():
    assert FunctionRegistry().resolve(jobs.typed_echo.name).function is jobs.typed_echo.__wrapped__
    with pytest.raises(TaskferryError, match="Did you mean 'add'"):
        FunctionRegistry(["tests.core"]).resolve("tests.core.jobs:ad")


def signed(db, *keys, **more):
    return Taskferry.local(db, allowed_modules=ALLOWED, signing_keys=list(keys), **more)


def tamper(db, change, handle, *values):
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute(
            f"UPDATE taskferry_jobs SET {change} WHERE id = ?", [*values, int(handle.id, 16)]
        )


def copy_of(column):
    return f"{column} = (SELECT {column} FROM taskferry_jobs WHERE id = ?)"


def test_keys_rotate_and_a_bad_signature_fails_only_its_job(db):
    old = signed(db, "old").tasks.submit(jobs.add, 1)
    stranger, unsigned = (
        signed(db, "stranger").tasks.submit(jobs.add, 2),
        signed(db).tasks.submit(jobs.add, 3),
    )
    runtime = signed(db, "new", "old")
    renamed, replayed, hooked, moved = (runtime.tasks.submit(jobs.add, 4) for _ in range(4))
    tamper(db, "task = 'tests.core.jobs:pid'", renamed)
    tamper(db, copy_of("payload"), replayed, int(old.id, 16))
    tamper(db, """policy = '{"hook":"tests.core.jobs:pid"}'""", hooked)
    tamper(db, "queue = 'elsewhere', priority = 5", moved)
    runtime.worker().run(burst=True)
    assert (runtime.get(old.id).result(), moved.result()) == (1, 4)
    for handle in (stranger, unsigned, renamed, replayed, hooked):
        assert [attempt.error.type for attempt in handle.info().attempts] == ["BadSignature"]
    assert runtime.jobs.count(state=State.SUCCEEDED) == 2


def test_a_swapped_result_is_noticed(db):
    runtime = signed(db, "key")
    first, second = runtime.tasks.map(jobs.add, [1, 2])
    runtime.worker().run(burst=True)
    tamper(db, copy_of("result"), first, int(second.id, 16))
    with pytest.raises(BadSignature):
        first.result()


def test_signed_pickle_and_compression_reach_child_processes(db, log):
    runtime = signed(db, "key", serializer="pickle", compress=True)
    value = [fractions.Fraction(1, 3), "x" * 1_000_000]
    handle = runtime.tasks.submit(tasks.echo, log.path, value)
    runtime.worker(processes=1).run(burst=True)
    assert handle.result() == value
    assert len(runtime.backends.stored[0].sealed(handle.id)[1]) < 10_000


def test_a_runtime_never_shows_its_keys(db):
    runtime = signed(db, "hunter2")
    assert "hunter2" not in f"{runtime!r} {vars(runtime)!r}"
