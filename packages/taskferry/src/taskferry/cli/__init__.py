"""The `taskferry` command, and the parts of it that other packages build on.

A worker's children import this package, so click and rich load only when something asks for them.
"""

import io
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from taskferry.cli.context import pass_runtime, runtime_options
    from taskferry.cli.escaping import plain
    from taskferry.cli.loading import load_runtime, require_database
    from taskferry.cli.orders import full_name
    from taskferry.cli.parameters import Parameters
    from taskferry.cli.serving import run_worker
    from taskferry.cli.views import info, memory, monitor

__all__ = [
    "Parameters",
    "full_name",
    "info",
    "load_runtime",
    "main",
    "memory",
    "monitor",
    "pass_runtime",
    "plain",
    "require_database",
    "run_worker",
    "runtime_options",
]

_HOMES = {
    "Parameters": "parameters",
    "full_name": "orders",
    "info": "views",
    "load_runtime": "loading",
    "memory": "views",
    "monitor": "views",
    "pass_runtime": "context",
    "plain": "escaping",
    "require_database": "loading",
    "run_worker": "serving",
    "runtime_options": "context",
}


def main() -> None:
    """Run the command line."""
    from taskferry.cli.root import root

    if isinstance(sys.stdout, io.TextIOWrapper):
        # Job text may hold characters that this terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    root(prog_name="taskferry")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
