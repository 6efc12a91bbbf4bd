"""System checks, so that a mistake in the settings shows before the first job."""

from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning
from taskferry import TaskferryError

from taskferry_django import conf
from taskferry_django.database.dialect import DjangoDialect


def check_setting(**_: Any) -> list[CheckMessage]:
    found: list[CheckMessage] = []
    if hasattr(settings, "Q_CLUSTER") and "django_q" not in settings.INSTALLED_APPS:
        hint = "Move what you need to TASKFERRY: docs/from-django-q2.md maps each key."
        found.append(Warning("Taskferry does not read Q_CLUSTER.", hint, id="taskferry.W001"))
    try:
        conf.current()
    except TaskferryError as error:
        return [*found, Error(str(error), id="taskferry.E001")]
    for alias in sorted(conf.store_aliases()):
        try:
            DjangoDialect(alias).vendor.close()
        except TaskferryError as error:
            found.append(Error(str(error), id="taskferry.E002"))
    return found
