"""Run Taskferry jobs on Procrastinate."""

from taskferry_procrastinate.backend import ProcrastinateBackend
from taskferry_procrastinate.task import build_dispatch_task

__all__ = ["ProcrastinateBackend", "build_dispatch_task"]
