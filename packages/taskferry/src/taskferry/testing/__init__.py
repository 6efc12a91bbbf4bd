"""Helpers for testing tasks and backends."""

from taskferry.testing.at_once import run_jobs
from taskferry.testing.kit import Kit

__all__ = ["Kit", "run_jobs"]
