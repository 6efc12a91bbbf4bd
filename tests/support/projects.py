"""A user's project on Procrastinate or Celery: one app module, and the engine's worker command."""

import importlib.util
import os
import secrets
import shlex
import subprocess
import sys
from pathlib import Path

from taskferry.testing.conformance import TASKS, Deployment

from tests.support.docs import ROOT, blocks
from tests.support.processes import kill

HAZARDS = "tests.support.hazards"

_RUNTIME = """
from taskferry import Taskferry
from taskferry_{engine} import build_dispatch_task

runtime = Taskferry.from_mapping({mapping!r})
build_dispatch_task(app, runtime=runtime, **{options!r})
"""


class Folder:
    """Runs commands in a folder, and kills what is left of them at the end."""

    def __init__(self, folder):
        self.folder = folder
        self._processes = []

    def start(self, program, *arguments):
        with open(self.folder / "worker.log", "ab") as output:
            process = subprocess.Popen(
                [Path(sys.executable).with_name(program), *arguments],
                cwd=self.folder,
                env=os.environ | {"PYTHONPATH": f"{self.folder}{os.pathsep}{ROOT}"},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._processes.append(process)
        return process

    def output(self):
        return (self.folder / "worker.log").read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            kill(process)
        if self._processes:
            print(self.output()[-20_000:])


class Project(Folder):
    """`source` defines `app`. `options` go to `build_dispatch_task`."""

    def __init__(self, folder, engine, source, command, *, store=None, **options):
        super().__init__(folder)
        self.name = f"app_{secrets.token_hex(4)}"
        self._command = command.format(module=self.name).split()
        backend = {"factory": engine, "app": f"{self.name}:app"}
        backend |= {"store": store} if store else {}
        mapping = {"backends": {"main": backend}, "allowed_modules": [TASKS, HAZARDS]}
        path = folder / f"{self.name}.py"
        path.write_text(source + _RUNTIME.format(engine=engine, mapping=mapping, options=options))
        spec = importlib.util.spec_from_file_location(self.name, path)
        module = sys.modules[self.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        self.app, self.runtime = module.app, module.runtime
        self.submit = self.runtime.tasks.submit

    def start_worker(self, *arguments):
        return self.start(*self._command, *arguments)

    def deployment(self, connect=None):
        return Deployment(runtime=self.runtime, start_worker=self.start_worker, connect=connect)

    def __exit__(self, *_):
        super().__exit__()
        self.runtime.close()
        del sys.modules[self.name]


class Page(Folder):
    """The files, script and commands of a documentation page, with `url` in place of `shown`."""

    def __init__(self, name, folder, shown, url):
        super().__init__(folder)
        self.script, self.commands = "", []
        for language, text in blocks(name):
            text = text.replace(shown, url)
            if language == "console":
                self.commands += [shlex.split(line)[1:] for line in text.splitlines()]
            elif language == "python" and text.startswith("# "):
                path = folder / text.split()[1]
                path.parent.mkdir(exist_ok=True)
                path.write_text(text)
            elif language == "python":
                self.script += text
