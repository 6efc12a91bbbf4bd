"""What differs at a terminal and in a pipe."""

import signal
import subprocess

import click
import pytest
from taskferry.cli.root import root

from tests.cli import jobs
from tests.cli.rig import JOBS

HOSTILE = "[red]a[/b]\x1b]0;title\x07\x1b[2J\x9b1m\r\u202e"
SPELLED = r"[red]a[/b]\x1b]0;title\x07\x1b[2J\x9b1m\r\u202e"


def obeyed(text):
    return [part for part in ("\x1b]", "\x07", "\x1b[2J", "\x9b", "\u202e") if part in text]


@pytest.fixture
def hostile(runtime, drain):
    options = {"label": HOSTILE, "queue": HOSTILE, "group": HOSTILE, "max_attempts": 1}
    ids = [runtime.tasks.submit(task, HOSTILE, **options).id for task in (jobs.echo, jobs.fail)]
    runtime.schedules.set(HOSTILE, jobs.echo, every="1d")
    drain()
    return ids


def test_job_text_stays_text(cli, hostile):
    good, bad = hostile
    commands = ["list", "stats", "failures", "monitor", "schedule list", f"result {good}"]
    commands += [f"{name} {id}" for name in ("status", "replay") for id in hostile]
    for command in [*commands, f"result {bad}"]:
        words = command.split()
        code = int(bad in words and words[0] != "status")
        text = cli(*words, code=code).output
        assert SPELLED in text, command
        assert not obeyed(text + cli(*words, "--json", code=code).output), command
    assert not obeyed(cli("explain", bad).output)
    assert cli.json("result", good) == HOSTILE


def test_tables_have_colour_and_fit_only_at_a_terminal(shell, hostile):
    shell.env["COLUMNS"] = "150"
    terminal = shell.terminal("list")
    assert terminal.wait() == 0
    assert "\x1b[31mfailed" in terminal.raw
    assert not obeyed(terminal.raw)
    assert max(map(len, terminal.text.splitlines())) == 150
    piped = shell.run("list").stdout
    assert "\x1b" not in piped
    assert "…" not in piped


def test_the_monitor_follows_until_ctrl_c(shell, runtime, hostile):
    terminal = shell.terminal("monitor", "--interval", "0.1")
    terminal.expect(SPELLED)
    runtime.tasks.submit(jobs.echo, queue="newcomer")
    terminal.expect("newcomer")
    terminal.process.send_signal(signal.SIGINT)
    assert terminal.wait() == 0
    assert not obeyed(terminal.raw)
    assert "\x1b[?1049l" in terminal.raw, "it gives the screen back"


@pytest.mark.parametrize(("answer", "code", "left"), [("", 1, 2), ("y", 0, 0)])
def test_clear_asks_first(shell, runtime, answer, code, left):
    runtime.tasks.map(jobs.echo, [1, 2]).cancel()
    terminal = shell.terminal("clear")
    terminal.expect("Delete 2 jobs? [y/N]")
    terminal.type(answer)
    assert (terminal.wait(), runtime.jobs.count()) == (code, left)


def test_wait_shows_a_bar(shell, serve, gate):
    (shell.folder / "rows.csv").write_text(f"path\n{shell.folder}\n{gate}\n")
    terminal = shell.terminal("submit", f"{JOBS}:hold", "--from", "rows.csv", "--wait")
    terminal.expect("No worker is serving queue 'default' yet")
    serve()
    terminal.expect("1/2")
    gate.touch()
    assert terminal.wait() == 0
    assert "2 succeeded" in terminal.text


def test_ctrl_c_ends_the_wait_and_not_the_job(shell, runtime, serve, gate):
    serve()
    terminal = shell.terminal("submit", f"{JOBS}:hold", str(gate), "--wait")
    terminal.expect("1/4")
    terminal.process.send_signal(signal.SIGINT)
    assert terminal.wait() == 130
    assert runtime.jobs.count(state="running") == 1


def test_replay_opens_the_debugger_where_it_failed(shell, runtime):
    handle = runtime.tasks.submit(jobs.fail, "shy")
    terminal = shell.terminal("--allow", JOBS, "replay", handle.id, "--pdb")
    terminal.expect("(Pdb)")
    terminal.type("p clue.upper()")
    terminal.expect("'SHY'")
    terminal.type("q")
    assert (terminal.wait(), handle.status()) == (1, "queued")


def test_a_reader_that_leaves_early(shell, runtime):
    runtime.tasks.map(jobs.echo, range(3000))
    process = shell.start("list", "-n", "3000", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.close()
    assert process.stderr.read() == ""


def test_a_character_that_the_terminal_lacks(shell, runtime):
    runtime.tasks.submit(jobs.echo, label="日本")
    shell.env["PYTHONIOENCODING"] = "latin-1"
    assert r"\u65e5\u672c" in shell.run("list").stdout


def test_completion_in_bash(shell):
    script = """eval "$(taskferry completion bash)"
    try() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _taskferry_completion taskferry; }
    try taskferry expl; try taskferry list --state fa; try taskferry schedule del
    echo "${COMPREPLY[@]}"
    """
    done = subprocess.run(
        ["bash", "-c", script], cwd=shell.folder, env=shell.env, capture_output=True, text=True
    )
    assert done.stdout.split() == ["explain", "failed", "delete"]
    assert not list(shell.folder.iterdir())


def test_every_command_that_reports_has_json():
    def leaves(group):
        context = click.Context(group)
        for name in group.list_commands(context):
            command = group.get_command(context, name)
            yield from leaves(command) if isinstance(command, click.Group) else [command]

    without = {c.name for c in leaves(root) if "as_json" not in [p.name for p in c.params]}
    assert without == {"worker", "dashboard", "completion"}
