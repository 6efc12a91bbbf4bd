"""Creating, emptying and dropping the store's tables, in step with Django's own."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from django.db import connections
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from taskferry.store import schema
from taskferry.store.dialect import Session

from taskferry_django.conf import APP, store_aliases
from taskferry_django.database.dialect import DjangoDialect, under_test


def create(alias: str) -> None:
    _apply(alias, schema.migrate)


def drop(alias: str) -> None:
    _apply(alias, _drop)


def _drop(db: Session) -> None:
    if tables := _ours(db):
        for statement in (*db.drop_extras, *(f"DROP TABLE {table}" for table in tables)):
            db.run(statement)


def _empty(db: Session) -> None:
    for table in _ours(db):
        if table != "taskferry_meta":
            db.run(f"DELETE FROM {table}")


def _ours(db: Session) -> list[str]:
    return sorted(db.tables().intersection(_schema_tables()))


def _schema_tables() -> list[str]:
    statements = (statement.split() for step in schema.MIGRATIONS for statement in step)
    return [words[2] for words in statements if words[:2] == ["CREATE", "TABLE"]]


def _apply(alias: str, work: Callable[[Session], object]) -> None:
    if alias in store_aliases():
        with closing(DjangoDialect(alias)) as dialect:
            dialect.write(work)


def after_migrate(using: str, plan: object = None, **_: Any) -> None:
    """Cover what the migration cannot: a change of alias, disabled migrations, and `flush`."""
    if using not in store_aliases():
        return
    if plan is None:
        # This is the flush after a TransactionTestCase, which passes over unmanaged tables.
        if under_test():
            _apply(using, _empty)
    elif MigrationLoader.migrations_module(APP)[0] is None or any(
        app == APP for app, _ in MigrationRecorder(connections[using]).applied_migrations()
    ):
        create(using)
