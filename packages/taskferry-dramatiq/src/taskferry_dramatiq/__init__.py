"""Run Taskferry jobs on Dramatiq."""

from taskferry_dramatiq.actor import build_dispatch_actor

__all__ = ["build_dispatch_actor"]
