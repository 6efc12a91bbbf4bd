import asyncio
import datetime as dt
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

import procrastinate
import psycopg
import psycopg_pool
import pytest
from procrastinate.testing import InMemoryConnector
from psycopg.rows import dict_row
from taskferry import (
    BackendError,
    ConfigError,
    InvalidOption,
    JobNotFound,
    SchemaError,
    State,
    Taskferry,
    UnsupportedCapability,
)
from taskferry.backend import Launch
from taskferry.testing.conformance.tasks import echo
from taskferry_procrastinate import build_dispatch_task
from taskferry_procrastinate.backend import ProcrastinateBackend

from tests.procrastinate.conftest import apply_schema, project_on
from tests.support.servers.base import HOST, free_port


def runtime_of(connector):
    app = procrastinate.App(connector=connector)
    return Taskferry.from_mapping({"backends": {"main": {"factory": "procrastinate", "app": app}}})


def count(url):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT count(*) FROM procrastinate_jobs").fetchone()[0]


def test_info_describes_the_job(project):
    options = {"queue": "it's %s", "priority": 3, "label": "first", "max_attempts": 7}
    handle = project.submit(echo, "log", (1, -0.0), delay=600, **options)
    job = project.runtime.get(handle.id).info()
    assert {name: getattr(job, name) for name in options} == options
    assert (job.state, job.args, job.attempts) == (State.SCHEDULED, ("log", (1, -0.0)), ())
    assert (job.run_at - job.created_at).total_seconds() == pytest.approx(600, abs=5)
    with pytest.raises(UnsupportedCapability, match="store"):
        handle.result()


def test_ids_of_a_map_are_in_order(project):
    group = project.runtime.tasks.map(echo, [str(number) for number in range(30)])
    assert [handle.info().args for handle in group] == [(str(number),) for number in range(30)]


def test_an_id_matches_only_its_own_job(project):
    handle = project.submit(echo, "log")
    number, key = handle.id.split("-")
    for id in (f"{number}-{'0' * 32}", f"{'9' * 30}-{key}", f"0{handle.id}", number):
        with pytest.raises(JobNotFound):
            project.runtime.get(id).status()
        with pytest.raises(JobNotFound):
            project.runtime.get(id).cancel()
    assert handle.status() is State.QUEUED
    with psycopg.connect(project.url) as connection:
        connection.execute("DELETE FROM procrastinate_jobs")
    with pytest.raises(JobNotFound):
        handle.status()


def test_racing_twins_make_one_job(project):
    with ThreadPoolExecutor(12) as pool:
        ids = set(pool.map(lambda _: project.submit(echo, "log", dedup_key="k").id, range(48)))
    assert (len(ids), count(project.url)) == (1, 1)


def test_an_expired_twin_does_not_swallow_a_new_job(project):
    past = dt.datetime.now(dt.UTC) - dt.timedelta(seconds=5)
    late = project.submit(echo, "log", dedup_key="k", expires=past)
    fresh = project.submit(echo, "log", dedup_key="k")
    assert late != fresh == project.submit(echo, "log", dedup_key="k")


def test_a_twin_leaves_the_transaction_usable(project):
    first = project.submit(echo, "log", dedup_key="k")
    with psycopg.connect(project.url, row_factory=dict_row) as connection:
        assert project.submit(echo, "log", dedup_key="k", connection=connection) == first
        other = project.submit(echo, "log", connection=connection)
    assert other.status() is State.QUEUED


def test_an_async_connection_joins_its_transaction(project):
    tasks = project.runtime.tasks

    async def main():
        async with await psycopg.AsyncConnection.connect(project.url) as connection:
            await tasks.asubmit(echo, "dropped", connection=connection)
            await connection.rollback()
            await tasks.asubmit(echo, "kept", dedup_key="k", connection=connection)
            await tasks.amap(echo, ["a", "b"], connection=connection)
            assert count(project.url) == 0
            with pytest.raises(InvalidOption, match="asubmit"):
                tasks.submit(echo, "log", connection=connection)

    asyncio.run(main())
    assert count(project.url) == 3
    with pytest.raises(InvalidOption, match="psycopg 3"):
        tasks.submit(echo, "log", connection=object())


def test_every_form_works_while_the_app_is_open_for_async_use(project):
    async def main():
        async with project.app.open_async():
            project.submit(echo, "log")
            await project.runtime.tasks.asubmit(echo, "log")
            with psycopg.connect(project.url) as connection:
                project.submit(echo, "log", connection=connection)

    asyncio.run(main())
    project.submit(echo, "log")
    assert count(project.url) == 4


def test_the_applications_own_pool_says_which_database(project):
    connector = procrastinate.SyncPsycopgConnector(conninfo=f"host={HOST} port={free_port()}")
    with psycopg_pool.ConnectionPool(project.url, min_size=1) as pool:
        connector.open(pool)
        with runtime_of(connector) as runtime:
            runtime.tasks.submit(echo, "log")
    assert count(project.url) == 1


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_async_settings_are_honoured(postgres_url):
    async def conninfo():
        return postgres_url

    async def configure(connection):
        await connection.execute("SET search_path = jobs")

    with psycopg.connect(postgres_url) as connection:
        connection.execute("CREATE SCHEMA jobs")
    apply_schema(f"{postgres_url}?options=-csearch_path%3Djobs")
    connector = procrastinate.PsycopgConnector(conninfo=conninfo, configure=configure)
    with runtime_of(connector) as runtime:
        assert runtime.tasks.submit(echo, "log").status() is State.QUEUED


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_shares_no_connection(project):
    def submit():
        for _ in range(20):
            project.submit(echo, "log")

    submit()
    children = [multiprocessing.get_context("fork").Process(target=submit) for _ in range(3)]
    for child in children:
        child.start()
    submit()
    for child in children:
        child.join()
    submit()
    assert count(project.url) == 120


def test_a_submit_survives_the_end_of_its_session(project):
    project.submit(echo, "log")
    with psycopg.connect(project.url) as connection:
        connection.execute(
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
    project.submit(echo, "log")
    assert count(project.url) == 2


def test_unusable_queues_are_refused(postgres_server, tmp_path):
    with project_on(postgres_server, tmp_path, queues=["email", "é" * 20]) as project:
        project.submit(echo, "log", queue="é" * 20)
        with pytest.raises(InvalidOption, match="limit is 40"):
            project.submit(echo, "log", queue="é" * 21)
        with pytest.raises(InvalidOption, match="Did you mean 'email'"):
            project.submit(echo, "log", queue="emial")


def test_a_missing_schema_names_the_command(postgres_url):
    with (
        runtime_of(procrastinate.PsycopgConnector(conninfo=postgres_url)) as runtime,
        pytest.raises(SchemaError, match="schema --apply"),
    ):
        runtime.tasks.submit(echo, "log")


@pytest.mark.parametrize(
    ("conninfo", "error", "cause"),
    [
        ("postgresql://me:hunter2@{host}:{closed}/db", BackendError, "refused"),
        ("postgresql://taskferry:hunter2@{host}:{open}/postgres", BackendError, "authentication"),
        ("postgresql:/me:hunter2@{host}/db", ConfigError, "conninfo"),
    ],
)
def test_connection_errors_hide_the_password(postgres_server, conninfo, error, cause):
    conninfo = conninfo.format(host=HOST, closed=free_port(), open=postgres_server.port)
    with pytest.raises(error, match=cause) as caught:
        runtime_of(procrastinate.PsycopgConnector(conninfo=conninfo)).tasks.submit(echo, "log")
    assert "hunter2" not in str(caught.value)


def test_wrong_settings_are_refused(project):
    with pytest.raises(ConfigError, match="PsycopgConnector"):
        runtime_of(InMemoryConnector()).tasks.submit(echo, "log")
    with pytest.raises(ConfigError, match=r"procrastinate\.App"):
        backend = {"factory": "procrastinate", "app": "time:sleep"}
        Taskferry.from_mapping({"backends": {"main": backend}}).tasks.submit(echo, "log")
    for app, options, cause in [
        (project.app, {}, "already"),
        (project.app, {"max_retries": -1}, "max_retries"),
        (project.app, {"lease": 0}, "lease"),
        (time, {}, "App first"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            build_dispatch_task(app, **options)


@pytest.mark.parametrize(
    ("connector", "error", "cause"),
    [
        (procrastinate.PsycopgConnector, BackendError, "refused"),
        (procrastinate.SyncPsycopgConnector, ConfigError, "PsycopgConnector"),
    ],
)
def test_a_worker_that_cannot_start_says_why(connector, error, cause):
    app = procrastinate.App(connector=connector(conninfo=f"host={HOST} port={free_port()}"))
    build_dispatch_task(app)
    with pytest.raises(error, match=cause):
        ProcrastinateBackend(app).launch(Launch(bootstrap=b"", backend="main"))


def test_a_store_that_the_worker_lacks_is_refused(project, tmp_path):
    store = f"sqlite:///{tmp_path}/jobs.db"
    backend = {"factory": "procrastinate", "app": project.app, "store": store}
    with (
        Taskferry.from_mapping({"backends": {"main": backend}}) as runtime,
        pytest.raises(ConfigError, match="same 'store'"),
    ):
        runtime.tasks.submit(echo, "log")
