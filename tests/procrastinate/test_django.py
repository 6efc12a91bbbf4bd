"""Procrastinate's own Django integration, without taskferry-django."""

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict
from taskferry import State

from tests.procrastinate.conftest import project_on
from tests.support.waiting import until

SETTINGS = """
SECRET_KEY = "test"
INSTALLED_APPS = ["procrastinate.contrib.django"]
PROCRASTINATE_ON_APP_READY = "shop.on_app_ready"
DATABASES = {{"default": {{
    "ENGINE": "django.db.backends.postgresql", "NAME": {dbname!r}, "HOST": {host!r},
    "PORT": {port!r}, "USER": {user!r}, "PASSWORD": {password!r},
}}}}
"""
SHOP = """
from django.db import connection, transaction
from taskferry import Taskferry, task
from taskferry_procrastinate import build_dispatch_task

backend = {"factory": "procrastinate", "app": "procrastinate.contrib.django:app"}
runtime = Taskferry.from_mapping({"backends": {"main": backend}})

def on_app_ready(app):
    build_dispatch_task(app, runtime=runtime)

@task(max_attempts=1)
def query():
    connection.cursor().execute("SELECT 'from a job'")

def submit():
    for keep in (False, True):
        with transaction.atomic():
            handle = runtime.tasks.submit(query, connection=connection.connection)
            transaction.set_rollback(not keep)
    print(handle.id, end="")
"""


@pytest.fixture
def project(postgres_server, tmp_path, monkeypatch):
    with project_on(postgres_server, tmp_path) as project:
        (tmp_path / "settings.py").write_text(SETTINGS.format(**conninfo_to_dict(project.url)))
        (tmp_path / "shop.py").write_text(SHOP)
        monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "settings")
        yield project


def test_a_job_joins_djangos_transaction_and_leaves_no_connection_behind(project):
    submit = project.start("django-admin", "shell", "-v0", "-c", "import shop; shop.submit()")
    assert submit.wait(60) == 0
    handle = project.runtime.get(project.output())
    project.start("django-admin", "procrastinate", "worker")
    assert handle.wait(60) is State.SUCCEEDED
    with psycopg.connect(project.url, autocommit=True) as connection:
        assert connection.execute("SELECT count(*) FROM procrastinate_jobs").fetchone() == (1,)
        left = "SELECT 1 FROM pg_stat_activity WHERE query = 'SELECT ''from a job'''"
        until(lambda: not connection.execute(left).fetchall())
