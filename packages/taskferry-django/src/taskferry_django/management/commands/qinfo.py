"""`manage.py qinfo`."""

from typing import Any

from taskferry.cli import info

from taskferry_django.conf import current
from taskferry_django.management.base import TaskferryCommand


class Command(TaskferryCommand):
    help = "Show a summary of jobs, schedules and workers."

    def handle(self, *args: Any, **options: Any) -> None:
        info(current())
