"""Run Taskferry jobs on Procrastinate."""

from taskferry_procrastinate.task import build_dispatch_task

__all__ = ["build_dispatch_task"]
