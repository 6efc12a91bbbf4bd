"""System checks, so that a mistake in the settings shows before the first job."""

from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning
from taskferry import ConfigError, TaskferryError

from taskferry_django import conf
from taskferry_django.database.dialect import DjangoDialect


def check_setting(**_: Any) -> list[CheckMessage]:
    found: list[CheckMessage] = []
    if hasattr(settings, "Q_CLUSTER") and "django_q" not in settings.INSTALLED_APPS:
        hint = "Move what you need to TASKFERRY: docs/from-django-q2.md maps each key."
        found.append(Warning("Taskferry does not read Q_CLUSTER.", hint, id="taskferry.W001"))
    try:
        conf.current()
        _check_worker()
    except TaskferryError as error:
        return [*found, Error(str(error), id="taskferry.E001")]
    for alias in sorted(conf.store_aliases()):
        try:
            DjangoDialect(alias).vendor.close()
        except TaskferryError as error:
            found.append(Error(str(error), id="taskferry.E002"))
    return found


def _check_worker() -> None:
    """Make a worker, and never run it: the core knows best what it accepts."""
    given = {key: value for key, value in conf.setting().worker.items() if value is not None}
    if not isinstance(given.get("queues", ""), Iterable):
        raise ConfigError("TASKFERRY['worker']['queues'] must be a list of names.")
    if given and (stores := conf.current().backends.stored):
        # qcluster splits the queues' names itself, and a worker of no processes logs a notice.
        given |= {"queues": None, "processes": given.get("processes") or 1}
        conf.current().worker(backend=stores[0].name, **given)
