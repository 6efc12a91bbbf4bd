"""Run Taskferry jobs on Dramatiq."""

from taskferry_dramatiq.actor import DispatchActor, build_dispatch_actor

__all__ = ["DispatchActor", "build_dispatch_actor"]
