"""Taskferry for Django: django-q2's API, and `runtime` for the native one."""

from taskferry_django.builders import AsyncTask, Chain, Iter
from taskferry_django.conf import runtime
from taskferry_django.results import (
    count_group,
    delete_group,
    fetch,
    fetch_group,
    queue_size,
    result,
    result_group,
)
from taskferry_django.submitting import async_chain, async_iter, async_task, schedule

__all__ = [
    "AsyncTask",
    "Chain",
    "Iter",
    "async_chain",
    "async_iter",
    "async_task",
    "count_group",
    "delete_group",
    "fetch",
    "fetch_group",
    "queue_size",
    "result",
    "result_group",
    "runtime",
    "schedule",
]
