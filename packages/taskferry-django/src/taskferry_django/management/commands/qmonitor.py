"""`manage.py qmonitor`."""

from typing import Any

from taskferry.cli import monitor

from taskferry_django.management.base import LiveCommand


class Command(LiveCommand):
    help = "Watch queues, rates and workers."

    def handle(self, *args: Any, **options: Any) -> None:
        self.show(monitor, options)
