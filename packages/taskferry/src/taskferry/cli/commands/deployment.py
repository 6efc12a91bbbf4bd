"""Commands about the deployment as a whole."""

import sys
from collections.abc import Iterable, Sequence
from itertools import chain

import click

from taskferry.cli import checks, output
from taskferry.cli.checks import Finding, Verdict
from taskferry.cli.context import backend_option, current_runtime
from taskferry.cli.escaping import plain
from taskferry.cli.exits import Exit
from taskferry.cli.loading import missing_file
from taskferry.cli.options import queues_option
from taskferry.cli.output import json_option, say, say_json
from taskferry.client.destination import Destination
from taskferry.client.runtime import Runtime
from taskferry.model.capability import Capability
from taskferry.model.durations import seconds
from taskferry.model.errors import TaskferryError

_COLOURS = {Verdict.OK: "green", Verdict.WARNING: "yellow", Verdict.PROBLEM: "red"}


@click.command()
@json_option
def migrate(as_json: bool) -> None:
    """Create or upgrade the tables. It is safe to repeat."""
    runtime = current_runtime()
    changed = runtime.migrate()
    stores = [each.store.dialect.location for each in runtime.backends.stored]
    if as_json:
        say_json({"changed": changed, "stores": stores})
    elif not stores:
        say("No backend has a store, so there is nothing to migrate.")
    else:
        say(f"{'Migrated' if changed else 'Already up to date'}: {', '.join(stores)}")


@click.command()
@backend_option
@json_option
def capabilities(backend: str | None, as_json: bool) -> None:
    """Show what each backend can do."""
    able = {each.name: each.capabilities for each in _backends(current_runtime(), backend)}
    if as_json:
        say_json({name: [each for each in Capability if each in able[name]] for name in able})
        return
    rows = [[c.name, *("yes" if c in own else "no" for own in able.values())] for c in Capability]
    click.echo(output.table(["capability", *able], rows))


@click.command()
@queues_option("A queue that must have a worker, even if it is empty.")
@click.option("--local", is_flag=True, help="Ask only whether a worker on this host is alive.")
@backend_option
@json_option
def health(queues: Sequence[str], local: bool, backend: str | None, as_json: bool) -> None:
    """Exit 0 if stores answer and all work has a worker."""
    runtime = current_runtime()
    problems = [
        finding
        for where in runtime.backends.stores("a health check", backend)
        for finding in checks.store_findings(runtime, where, queues, local=local)
        if finding.verdict is Verdict.PROBLEM
    ]
    if not problems and not as_json:
        say("ok")
    _report(problems, as_json)


@click.command()
@click.option("--live", is_flag=True, help="Also send canary jobs through the real workers.")
@queues_option("Where canaries go. Default: the queues of the app's tasks.")
@click.option("--timeout", default="30s", metavar="TIME", help="For canaries. Default: 30s.")
@backend_option
@json_option
def doctor(
    live: bool, queues: Sequence[str], timeout: str, backend: str | None, as_json: bool
) -> None:
    """Check config, connections, schema and unattended queues."""
    if queues and not live:
        raise click.UsageError("--queue says where canaries go, so it needs --live.")
    patience = seconds(timeout, "--timeout")
    try:
        runtime = current_runtime()
    except TaskferryError as error:
        _report([Finding(Verdict.PROBLEM, "config", str(error))], as_json)
        return
    backends = _backends(runtime, backend)
    findings: Iterable[Finding] = checks.examine(runtime, backends)
    if live:
        from taskferry.cli.canaries import fly

        present = [each for each in backends if not missing_file(each)]
        findings = chain(findings, fly(runtime, present, queues, patience))
    _report(findings, as_json)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that sets up tab completion."""
    from click.shell_completion import shell_complete

    root = context.find_root().command
    shell_complete(root, {}, "taskferry", "_TASKFERRY_COMPLETE", f"{shell}_source")


def _backends(runtime: Runtime, name: str | None) -> list[Destination]:
    return list(runtime.backends.all.values()) if name is None else [runtime.backends.named(name)]


def _report(findings: Iterable[Finding], as_json: bool) -> None:
    """Print findings as they come, and exit with a failure if any is a problem."""
    seen = []
    for each in findings:
        seen.append(each)
        if not as_json:
            verdict = click.style(f"{each.verdict:8}", fg=_COLOURS.get(each.verdict))
            click.echo(
                verdict + plain(f"{each.subject}: {each.text}").replace("\n", "\n" + " " * 8)
            )
    healthy = all(each.verdict is not Verdict.PROBLEM for each in seen)
    if as_json:
        say_json({"ok": healthy, "findings": seen})
    if not healthy:
        sys.exit(Exit.FAILED)
