"""The life of a server process."""

import contextlib
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import psutil

from tests.support.waiting import until

HOST = "127.0.0.1"

# Reads the current process groups, a line at a time. Its input ends when the owner dies, however
# that happens, and it then clears up.
_WATCHDOG = """
while read -r line; do groups=$line; done
for group in $groups; do kill -s "$1" -- "-$group"; done
sleep 1
rm -rf "$2"
"""


class MissingBinary(Exception):
    """The server's program is not installed."""


def find_binary(name, *, prefer=(), otherwise=()):
    """Look in the `prefer` directories, then on PATH, then in `otherwise`."""
    directories = [*prefer, *os.get_exec_path(), *otherwise]
    found = shutil.which(name, path=os.pathsep.join(map(str, directories)))
    if found is None:
        raise MissingBinary(f"{name} is not installed")
    return found


def free_port():
    """A port below the ephemeral range, so no client socket takes it while its server is down."""
    while True:
        port = 12_000 + secrets.randbelow(20_000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((HOST, port))
            return port


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Server:
    """Subclasses give `url` and `_launch`, which calls `_spawn` for each process."""

    stop_signal = signal.SIGTERM
    orphan_signal = "KILL"
    refuses_root = False

    def __init__(self):
        self.port = free_port()
        self.directory = None
        self._processes = []
        self.account = {}

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *exc_info):
        self.close()

    def start(self):
        """Start the server, unless it is running, and return once it accepts clients."""
        if self._processes:
            return self
        if self.directory is None:
            self._prepare()
        self._launch()
        until(lambda: self._alive() and self._ready(), timeout=150)
        return self

    def stop(self):
        """Shut down in good order, keeping the data."""
        if self._processes:
            main = self._processes[-1]
            main.send_signal(self.stop_signal)
            with contextlib.suppress(subprocess.TimeoutExpired):
                main.wait(60)
        self.kill()

    def kill(self):
        """Crash every process of the server, keeping the data."""
        while self._processes:
            process = self._processes.pop()
            if process.poll() is None:
                children = psutil.Process(process.pid).children(recursive=True)
                os.killpg(process.pid, signal.SIGKILL)
                for child in children:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        child.kill()
                process.wait()
                until(lambda children=children: not any(map(_running, children)))
            self._tell_watchdog()

    def pids(self):
        """The server's main process, and then those that it started."""
        main = psutil.Process(self._processes[-1].pid)
        return [process.pid for process in (main, *main.children(recursive=True))]

    def close(self):
        """End the server and delete its data."""
        self.kill()
        if self.directory is not None:
            self._watchdog.kill()
            self._watchdog.communicate()
            shutil.rmtree(self.directory, ignore_errors=True)
            self.directory = None

    def _launch(self):
        raise NotImplementedError

    def _ready(self):
        return listening(self.port)

    def _prepare(self):
        self.directory = Path(tempfile.mkdtemp(prefix=f"taskferry-{type(self).__name__}-"))
        if self.refuses_root and os.geteuid() == 0:
            user = pwd.getpwnam("nobody")
            os.chown(self.directory, user.pw_uid, user.pw_gid)
            self.account = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        self._watchdog = subprocess.Popen(
            ["sh", "-c", _WATCHDOG, "watchdog", self.orphan_signal, self.directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        )

    def _write(self, name, text):
        path = self.directory / name
        path.write_text(text)
        path.chmod(0o644)
        return path

    def _spawn(self, *command, env=None):
        with open(self.directory / "output.log", "ab") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=self.directory,
                env=os.environ | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self.account,
            )
        self._processes.append(process)
        self._tell_watchdog()

    def _tell_watchdog(self):
        print(*(process.pid for process in self._processes), file=self._watchdog.stdin, flush=True)

    def _alive(self):
        if any(process.poll() is not None for process in self._processes):
            output = (self.directory / "output.log").read_text(errors="replace")
            raise RuntimeError(f"{type(self).__name__} exited:\n{output[-3000:]}")
        return True


def _running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
