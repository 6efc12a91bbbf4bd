"""`manage.py qmemory`."""

from typing import Any

from taskferry.cli import memory

from taskferry_django.management.base import LiveCommand


class Command(LiveCommand):
    help = "Watch the memory that workers use."

    def handle(self, *args: Any, **options: Any) -> None:
        self.show(memory, options)
