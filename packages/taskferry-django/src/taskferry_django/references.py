"""Django's values as arguments and results. A model goes as a reference, and arrives fresh."""

from typing import Any

from django.apps import apps
from django.db import Error, router
from django.db.models import Model
from django.utils.functional import Promise, SimpleLazyObject
from django.utils.safestring import SafeString
from taskferry import BackendError, DecodeError, register_type

from taskferry_django.conf import store_aliases


def register() -> None:
    register_type(Model, name="model", encode=_refer, decode=_fetch, subclasses=True)
    # `request.user` is one. Pickling unwraps it, and so gives the object that it stands for.
    register_type(
        SimpleLazyObject,
        name="lazy",
        encode=lambda lazy: lazy.__reduce__()[1][0],
        decode=lambda value: value,
    )
    # What templates render to.
    register_type(SafeString, name="safe", encode=_text, decode=SafeString)
    # Translated at once, since only the caller knows the language.
    register_type(Promise, name="text", encode=_text, decode=lambda text: text, subclasses=True)


def _text(value: Any) -> object:
    # Unlike str(), this gives a plain string, and refuses a promise of anything else.
    return value + ""


def _refer(instance: Model) -> object:
    if instance.pk is None or instance._state.adding:
        raise ValueError("it is not in the database, so a worker could not fetch it. Save it first")
    # A replica might not have the row yet, or have an old one.
    alias = router.db_for_write(type(instance), instance=instance)
    return [instance._meta.label, instance.pk, alias]


def _fetch(reference: Any) -> Model:
    label, pk, alias = reference
    model = apps.get_model(label)
    try:
        found: Model | None = model._base_manager.using(alias).filter(pk=pk).first()
    except Error as error:
        raise BackendError(f"Cannot fetch {label} {pk}: {error}") from error
    if found is None and alias not in store_aliases():
        # The job could not join that database's transaction, so a retry may find the row.
        raise BackendError(
            f"{label} {pk} has been deleted, or is not yet committed to the {alias!r} database. "
            "Queue the task with transaction.on_commit()."
        )
    if found is None:
        raise DecodeError(
            f"{label} {pk} has been deleted. To run a task for a row that may be gone, pass its pk."
        )
    return found
