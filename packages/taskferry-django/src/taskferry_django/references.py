"""Model instances as arguments and results: a reference goes, and a fresh row arrives."""

from typing import Any

from django.apps import apps
from django.db import Error, router
from django.db.models import Model
from django.utils.functional import SimpleLazyObject
from taskferry import BackendError, DecodeError, register_type


def register() -> None:
    register_type(Model, name="model", encode=_refer, decode=_fetch, subclasses=True)
    # `request.user` is one. Pickling unwraps it, and so gives the object that it stands for.
    register_type(
        SimpleLazyObject,
        name="lazy",
        encode=lambda lazy: lazy.__reduce__()[1][0],
        decode=lambda value: value,
    )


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
    if found is None:
        raise DecodeError(
            f"{label} {pk} has been deleted. To run a task for a row that may be gone, pass its pk."
        )
    return found
