"""`taskferry dashboard`."""

import socket

import click
from taskferry import ConfigError, Runtime
from taskferry.cli import pass_runtime

from taskferry_web.app import create_app
from taskferry_web.guard import is_loopback

_TOKEN_VARIABLE = "TASKFERRY_DASHBOARD_TOKEN"


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8765,
    show_default=True,
    help="0 picks a free one.",
)
@click.option("--allow-writes", is_flag=True, help="Offer actions such as requeue and pause.")
@click.option(
    "--token",
    envvar=_TOKEN_VARIABLE,
    show_envvar=True,
    help="A password to ask for. Any address but loopback needs one.",
)
@click.option(
    "--allowed-host",
    "allowed_hosts",
    multiple=True,
    metavar="NAME",
    help="A domain name that the dashboard is reached by. Repeatable.",
)
@pass_runtime
def dashboard(
    runtime: Runtime,
    host: str,
    port: int,
    allow_writes: bool,
    token: str | None,
    allowed_hosts: tuple[str, ...],
) -> None:
    """Serve the web dashboard, and Prometheus metrics."""
    import uvicorn

    host = host.strip().lower().strip("[]")
    if token is None and not is_loopback(host):
        raise ConfigError(
            f"Listening on {host!r} lets other machines in, so it needs a token. "
            f"Set {_TOKEN_VARIABLE}, or give --token."
        )
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    app = create_app(
        runtime, allow_writes=allow_writes, token=token, allowed_hosts=(name, *allowed_hosts)
    )
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on {name}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
    with listener:
        mode = "actions allowed" if allow_writes else "read-only"
        click.echo(f"Taskferry dashboard at http://{name}:{listener.getsockname()[1]}/ ({mode})")
        config = uvicorn.Config(app, log_level="warning", ws="none", server_header=False)
        uvicorn.Server(config).run([listener])
