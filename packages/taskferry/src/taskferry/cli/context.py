"""How commands get their runtime."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from taskferry.cli.loading import load_runtime, require_database
from taskferry.client.runtime import Runtime

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def stacked(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    """One decorator that stands for several, written one above the other."""

    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _unless_overruled(context: click.Context, option: click.Parameter, value: Any) -> Any:
    """A flag outranks the other one's environment variable."""
    other = "db" if option.name == "app" else "app"
    inherited = context.get_parameter_source(str(option.name)) is not ParameterSource.COMMANDLINE
    overruled = inherited and context.get_parameter_source(other) is ParameterSource.COMMANDLINE
    if value is not None and not value.strip():
        raise click.BadParameter("It is blank.")
    return None if overruled else value


def runtime_options(command: F) -> F:
    """Give a click command the parameters `app`, `db` and `allow`, for `load_runtime`."""
    exclusive: dict[str, Any] = {"show_envvar": True, "callback": _unless_overruled}
    return stacked(
        click.option(
            "--app",
            envvar="TASKFERRY_APP",
            metavar="MODULE:NAME",
            help="The application's Runtime.",
            **exclusive,
        ),
        click.option(
            "--db",
            envvar="TASKFERRY_DB",
            metavar="PATH_OR_URL",
            help="A SQLite file or database URL, if there is no --app. Default: taskferry.db.",
            **exclusive,
        ),
        click.option(
            "--allow",
            envvar="TASKFERRY_ALLOW",
            show_envvar=True,
            multiple=True,
            metavar="MODULE",
            help="Let jobs run this module's public functions. Repeatable.",
        ),
    )(command)


def current_runtime() -> Runtime:
    """The runtime that the options before the subcommand describe. Its file may not exist yet."""
    context = click.get_current_context()
    return context.with_resource(load_runtime(**context.find_root().params))


def pass_runtime(command: Callable[..., T]) -> Callable[..., T]:
    """Pass the runtime to a subcommand, as its first argument. Its database must exist."""

    @wraps(command)
    def run(*args: Any, **kwargs: Any) -> T:
        runtime = current_runtime()
        require_database(runtime)
        return command(runtime, *args, **kwargs)

    return run


backend_option = click.option("--backend", metavar="NAME", help="One of the app's backends.")
