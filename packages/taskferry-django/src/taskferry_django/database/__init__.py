"""The store, in one of the project's own databases."""

from django.db import DEFAULT_DB_ALIAS
from taskferry.store.dialect import Dialect

from taskferry_django.database.dialect import DjangoDialect


def django_dialect(alias: str = DEFAULT_DB_ALIAS) -> Dialect:
    """The `django` factory: a backend, or an engine's `store`, in the database of this alias."""
    return DjangoDialect(alias)
