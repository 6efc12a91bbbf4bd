"""Run Taskferry jobs on Celery."""

from taskferry_celery.task import build_dispatch_task

__all__ = ["build_dispatch_task"]
