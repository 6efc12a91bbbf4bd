"""What the commands share."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from taskferry import TaskferryError

from taskferry_django.conf import current


class TaskferryCommand(BaseCommand):
    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            # The core's reports print to standard output.
            with redirect_stdout(options.get("stdout") or sys.stdout):
                return super().execute(*args, **options)
        except TaskferryError as error:
            raise CommandError(str(error)) from error


class LiveCommand(TaskferryCommand):
    """A view that redraws itself until Ctrl-C."""

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--run-once", action="store_true", help="Draw once and exit.")
        parser.add_argument("--interval", type=float, default=1.0, help="Seconds between draws.")

    def show(self, view: Callable[..., object], options: dict[str, Any]) -> None:
        view(current(), once=options["run_once"], interval=options["interval"])
