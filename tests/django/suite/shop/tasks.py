import os
import time

from django.db import connection
from taskferry import Retry, current_job, task
from taskferry_django import async_task, result

from tests.django.suite.shop.models import Note


def echo(*args, **kwargs):
    return args, kwargs


def add(a, b=0):
    return a + b


def fetch_page(url, timeout=5):
    return url, timeout


def write(text):
    return Note.objects.create(text=text)


def read(note):
    return note.text


async def count_notes():
    return await Note.objects.acount()


@task(retry=Retry(delay=0))
def fail(message="out of stock"):
    raise ValueError(message)


def nap():
    time.sleep(60)


def large():
    return "x" * 5_000_000


def record(task):
    """A hook."""
    write(f"{task.name} {task.success} {task.attempt_count}")


def describe(task):
    """A hook that reads all that django-q2's may."""
    names = [
        "id",
        "name",
        "func",
        "hook",
        "args",
        "kwargs",
        "result",
        "group",
        "cluster",
        "success",
        "attempt_count",
    ]
    seen = {name: getattr(task, name) for name in names}
    seen |= {"ordered": task.started <= task.stopped, "timed": task.time_taken() >= 0}
    write(repr(seen | {"group_result": task.group_result(), "count": task.group_count()}))
    return object()


def session():
    """This process, and its session on PostgreSQL."""
    if connection.vendor == "sqlite":
        return os.getpid(), os.getpid()
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return os.getpid(), cursor.fetchone()[0]


def meet(company):
    """Write, submit, and wait until so many others have done so."""
    write("here")
    async_task(add, 1)
    while Note.objects.filter(text="here").count() < company:
        time.sleep(0.02)
    return session()


def first_attempt():
    write("attempt")
    return current_job().attempt


def left_open():
    return connection.connection is not None


def wait_for_another(wait, at_once=False):
    return result(async_task(add, 1, sync=at_once), wait)
