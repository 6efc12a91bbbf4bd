"""`taskferry worker`."""

import signal
import subprocess

import psutil
import pytest
from taskferry import Taskferry

from tests.cli import jobs
from tests.cli.rig import JOBS
from tests.support.processes import is_gone
from tests.support.waiting import until

WORKER = "--allow", JOBS, "worker"


def test_a_worker_that_could_only_fail_jobs_does_not_start(shell, runtime):
    handle = runtime.tasks.submit(jobs.echo)
    assert "--allow MODULE" in shell.run("worker", "--burst", code=2).stderr
    assert handle.status() == "queued"


def test_burst_on_some_queues(shell, runtime):
    handles = [runtime.tasks.submit(jobs.echo, queue=queue) for queue in "abc"]
    runtime.tasks.submit(jobs.fail, "\x1b[2J", queue="a", max_attempts=1)
    log = shell.run(*WORKER, "--burst", "--queue", "a, b", "--processes=1").stderr
    assert [handle.status() for handle in handles] == ["succeeded", "succeeded", "queued"]
    assert r"ValueError: \x1b[2J" in log


def test_once_under_a_name(shell, runtime):
    first, *others = runtime.tasks.map(jobs.echo, range(5))
    shell.run(*WORKER, "--once", "--worker-id", "night", "--concurrency", "3")
    assert first.info().attempts[0].worker.startswith("night:")
    assert [handle.status() for handle in others] == ["queued"] * 4


def test_once_counts_a_failed_attempt_and_does_not_wait_for_work(runtime):
    runtime.worker().run(once=True)
    handles = runtime.tasks.map(jobs.fail, ["a", "b"])
    runtime.worker(threads=2).run(once=True)
    assert [len(handle.info().attempts) for handle in handles] == [1, 0]


def test_concurrency_memory_and_sigterm(shell, runtime, gate):
    group = runtime.tasks.map(jobs.hold, [str(gate)] * 4)
    worker = shell.start(*WORKER, "--concurrency", "3", "--grace", "0")
    until(lambda: group.counts()["running"] == 3)
    supervisor = psutil.Process(worker.pid)
    for process in [supervisor, *supervisor.children()]:
        assert process.memory_info().rss < 50 * 2**20
    worker.terminate()
    assert worker.wait(30) == 0
    assert group.counts() == {"queued": 4}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--threads 0", "1 or more"),
        ("--max-memory lots", "such as '500MB'"),
        ("--concurrency 2 --threads 2", "Give only one"),
        ("--backend nope", "sqlite"),
    ],
)
def test_bad_options(cli, words, message):
    assert message in cli("worker", *words.split(), code=2).stderr


class TestReload:
    @pytest.fixture
    def runtime(self, tmp_path):
        with Taskferry.local(tmp_path / "taskferry.db") as runtime:
            yield runtime

    @pytest.fixture
    def watcher(self, shell, runtime):
        self.edit(shell, "return 1")
        with open(shell.folder / "log", "w") as log:
            words = "--app", "app", "worker", "--reload", "--processes=1"
            watcher = shell.start(*words, stderr=log, stdin=subprocess.DEVNULL)
        assert runtime.tasks.submit("app:version").result(60) == 1
        return watcher

    @staticmethod
    def edit(shell, body):
        mapping = {"backends": {"main": {"factory": "sqlite", "path": "taskferry.db"}}}
        shell.app(mapping, f"@task\ndef version(): {body}\n")

    def test_it_outlasts_a_broken_edit(self, shell, runtime, watcher):
        self.edit(shell, "return (((")
        until(lambda: "SyntaxError" in (shell.folder / "log").read_text())
        self.edit(shell, "return 22")
        assert runtime.tasks.submit("app:version").result(60) == 22
        watcher.send_signal(signal.SIGINT)
        assert watcher.wait(30) == 0
        assert runtime.workers.list() == []

    def test_a_kill_leaves_no_orphan(self, watcher):
        family = psutil.Process(watcher.pid).children(recursive=True)
        watcher.kill()
        until(lambda: all(is_gone(each.pid) for each in family))


def test_a_worker_in_the_wrong_folder_fails_no_job(shell, runtime):
    job = runtime.tasks.submit(jobs.echo)
    assert "no module 'chores'" in shell.run("--allow", "chores", "worker", code=2).stderr
    assert "module chores: It is allowed" in shell.run("--allow", "chores", "doctor", code=1).stdout
    assert job.status() == "queued"
    shell.run("--allow", "tests/cli/jobs.py", "worker", "--burst", "--processes", "0")
    assert job.status() == "succeeded"
