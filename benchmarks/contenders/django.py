"""django-q2 and taskferry-django, which share `async_task` and `qcluster`."""

import os
from collections.abc import Iterable
from importlib import import_module

import django
from django.apps import apps
from django.conf import settings
from django.core.management import call_command

os.environ["DJANGO_SETTINGS_MODULE"] = "benchmarks.contenders.django_settings"
django.setup()
APP = settings.INSTALLED_APPS[0]
async_task = import_module("django_q.tasks" if APP == "django_q" else APP).async_task

WORKER = ["django-admin", "qcluster"]


def prepare() -> None:
    call_command("migrate", verbosity=0)


def stored() -> int:
    return apps.get_model(APP, "Success").objects.count()


def loop(indexes: Iterable[int]) -> None:
    for index in indexes:
        async_task("benchmarks.job.append", index)
