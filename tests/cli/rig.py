"""Running the command: in this process, in a real one, and at a terminal."""

import contextlib
import json
import os
import pty
import re
import select
import subprocess
import sys

from tests.support.docs import ROOT
from tests.support.waiting import until

JOBS = "tests.cli.jobs"
PROGRAMS = os.path.dirname(sys.executable)


class Shell:
    """A user's folder, and the processes started in it."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("TASKFERRY_")}
        self.env |= {"PYTHONPATH": str(ROOT), "TERM": "xterm", "COLUMNS": "120", "LINES": "40"}
        self.env["PATH"] = PROGRAMS + os.pathsep + self.env["PATH"]
        self.cleanup = contextlib.ExitStack()

    def app(self, mapping, more=""):
        source = f"from taskferry import *\nruntime = Taskferry.from_mapping({mapping})\n{more}"
        (self.folder / "app.py").write_text(source)
        self.env["TASKFERRY_APP"] = "app:runtime"

    def start(self, *words, **streams):
        process = subprocess.Popen(
            ["taskferry", *words], cwd=self.folder, env=self.env, text=True, **streams
        )
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        return process

    def run(self, *words, code=0):
        pipe = subprocess.PIPE
        process = self.start(*words, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)
        out, err = process.communicate(timeout=90)
        assert process.returncode == code, out + err
        return subprocess.CompletedProcess(words, code, out, err)

    def json(self, *words, code=0):
        return json.loads(self.run(*words, "--json", code=code).stdout)

    def terminal(self, *words):
        ours, theirs = pty.openpty()
        self.cleanup.callback(os.close, ours)
        process = self.start(*words, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        return Terminal(process, ours)


class Terminal:
    """`raw` is all that the command has written so far."""

    def __init__(self, process, fd):
        self.process = process
        self._fd = fd
        self._bytes = b""

    @property
    def raw(self):
        with contextlib.suppress(OSError):
            while select.select([self._fd], [], [], 0)[0] and (more := os.read(self._fd, 65536)):
                self._bytes += more
        return self._bytes.decode(errors="replace")

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", self.raw)

    def expect(self, text):
        until(lambda: text in self.text)

    def type(self, line):
        os.write(self._fd, f"{line}\n".encode())

    def wait(self):
        # It must be read, or the command blocks on a full terminal.
        until(lambda: (self.raw, self.process.poll())[1] is not None)
        return self.process.returncode
