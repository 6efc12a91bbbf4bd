"""A dashboard for Taskferry."""

from taskferry_web.app import create_app

__all__ = ["create_app"]
