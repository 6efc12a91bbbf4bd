"""The Django app."""

from typing import Any

from django.apps import AppConfig
from django.core import checks
from django.core.signals import setting_changed
from django.db import connections
from django.db.backends.base.base import NO_DB_ALIAS
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate

from taskferry_django import conf, hygiene, references
from taskferry_django.checks import check_setting
from taskferry_django.database import dialect, sqlite, tables


class TaskferryConfig(AppConfig):
    name = conf.APP
    verbose_name = "Taskferry"

    def ready(self) -> None:
        references.register()
        checks.register(check_setting)
        setting_changed.connect(conf.forget)
        post_migrate.connect(tables.after_migrate, sender=self)
        connection_created.connect(_prepare)
        for wrapper in connections.all(initialized_only=True):
            if wrapper.connection is not None:
                _prepare(wrapper)


def _prepare(connection: Any, **_: Any) -> None:
    hygiene.note_connection()
    if connection.alias == NO_DB_ALIAS:
        # Django is about to copy or drop a test database, which an open session would prevent.
        for each in list(dialect.instances):
            each.close()
    elif connection.vendor == "sqlite" and connection.alias in conf.store_aliases():
        sqlite.prepare(connection)
