"""The top of the command line. Each subcommand is imported only when it is used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from taskferry.cli.context import runtime_options
from taskferry.cli.escaping import plain
from taskferry.cli.exits import Exit, exit_for
from taskferry.model.errors import ConfigError, JobFailed, TaskferryError, suggestion
from taskferry.model.text import redact

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

# Each module of `taskferry.cli.commands`, and the commands in it.
_MODULES = {
    "worker": ("worker",),
    "submit": ("submit",),
    "reports": ("status", "result", "list", "stats", "explain", "failures"),
    "changes": ("cancel", "requeue", "clear", "pause", "resume"),
    "replay": ("replay",),
    "schedule": ("schedule",),
    "watch": ("monitor", "workers", "info"),
    "deployment": ("migrate", "capabilities", "health", "doctor", "completion"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
# Options that people bring from GigQ.
_NEEDLESS = {
    "--polling-interval": "a worker is woken as soon as there is a job",
    **dict.fromkeys(
        ["--show-params", "--show-result", "--show-executions"], "status always shows that"
    ),
}
_OTHER_WORDS = {"retry": "requeue", "delete": "clear", "purge": "clear", "help": "--help"}


def _plugins() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group="taskferry.commands")


@click.command("dashboard", context_settings={"ignore_unknown_options": True})
@click.argument("options", nargs=-1)
def _no_dashboard(**_: object) -> None:
    """Serve the web dashboard (needs taskferry-web)."""
    raise ConfigError(
        "The dashboard is in the taskferry-web package, which is not installed. "
        "From a Taskferry checkout: pip install . packages/taskferry-web"
    )


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_HOMES, "dashboard", *_plugins().names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command: click.Command | None = _no_dashboard if cmd_name == "dashboard" else None
        if cmd_name in _HOMES:
            found = vars(import_module(f"taskferry.cli.commands.{_HOMES[cmd_name]}")).values()
            (command,) = (c for c in found if isinstance(c, click.Command) and c.name == cmd_name)
        elif cmd_name in (plugins := _plugins()).names:
            command = plugins[cmd_name].load()
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if not ctx.resilient_parsing and self.get_command(ctx, args[0]) is None:
            hint = suggestion(args[0], self.list_commands(ctx))
            if ours := _OTHER_WORDS.get(args[0]):
                hint = f"Use `taskferry {ours}`."
            ctx.fail(f"No such command {args[0]!r}. {hint}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            if (name := error.option_name) in ("--app", "--db", "--allow"):
                ctx.fail(f"Put {name} first: taskferry {name} ... {ctx.invoked_subcommand}")
            if hint := _NEEDLESS.get(name):
                ctx.fail(f"Leave out {name}: {hint}.")
            raise
        except click.UsageError as error:
            if (text := redact(error.format_message())) != error.format_message():
                raise click.UsageError(text, error.ctx) from None
            raise
        except TaskferryError as error:
            text = redact(str(error)) if isinstance(error, JobFailed) else str(error)
            click.echo(f"Error: {plain(text)}", err=True)
            ctx.exit(exit_for(error))
        except KeyboardInterrupt:
            ctx.exit(Exit.INTERRUPTED)


@click.group(cls=_Root, context_settings={"help_option_names": ["-h", "--help"]})
@runtime_options
@click.version_option(package_name="taskferry", message="%(prog)s %(version)s")
def root(**_: object) -> None:
    """Submit, run and look after background jobs."""
