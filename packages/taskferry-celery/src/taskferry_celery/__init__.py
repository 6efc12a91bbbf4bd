"""Run Taskferry jobs on Celery."""

from taskferry_celery.backend import CeleryBackend
from taskferry_celery.task import build_dispatch_task

__all__ = ["CeleryBackend", "build_dispatch_task"]
