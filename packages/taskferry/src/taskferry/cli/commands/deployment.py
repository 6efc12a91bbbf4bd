"""Commands about the deployment as a whole."""

import click

from taskferry.cli.context import current_runtime


@click.command()
def migrate() -> None:
    """Create or upgrade the tables. It is safe to repeat."""
    click.echo("Migrated." if current_runtime().migrate() else "Already up to date.")
