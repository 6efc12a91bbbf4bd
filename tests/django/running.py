"""Starting Django's commands, and the tests in suite/, in other processes."""

import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from urllib.parse import urlsplit

from tests.support.docs import ROOT
from tests.support.processes import kill


def postgres_settings(url):
    parts = urlsplit(url)
    return {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": parts.path[1:],
        "USER": parts.username,
        "PASSWORD": parts.password,
        "HOST": parts.hostname,
        "PORT": parts.port,
    }


def run(*arguments, cwd=ROOT, code=0, **environment):
    """Run Python to its end, and return all that it printed."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == code, done.stdout
    return done.stdout


def start(*arguments, cwd=ROOT, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, cwd=cwd, env=os.environ | environment, start_new_session=True)


@contextmanager
def started(*arguments, **options):
    process = start(*arguments, **options)
    try:
        yield process
    finally:
        kill(process)


def run_suite(database):
    pytest = "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"
    run(*pytest, "tests/django/suite", SUITE_DATABASE=database)


class Example:
    def __init__(self, folder):
        self.folder = folder

    def configure(self, text):
        with open(self.folder / "config/settings.py", "a") as settings:
            settings.write(f"\n{text}\n")

    def manage(self, *arguments, code=0):
        return run("manage.py", *arguments, cwd=self.folder, code=code)

    def shell(self, script):
        return self.manage("shell", "--verbosity=0", "--command", textwrap.dedent(script))

    def started(self, *arguments):
        return started("manage.py", *arguments, cwd=self.folder)
