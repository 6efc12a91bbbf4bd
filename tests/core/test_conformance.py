import sqlite3
import subprocess
import sys

import pytest
from taskferry import Taskferry
from taskferry.testing.conformance import TASKS, Conformance, Deployment


class TestSQLite(Conformance):
    keys = ""

    @pytest.fixture(scope="class")
    @classmethod
    def deployment(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("sqlite")
        path = folder / "jobs.db"
        source = f"Taskferry.local({str(path)!r}, allowed_modules=[{TASKS!r}], {cls.keys})"
        (folder / "app.py").write_text(f"from taskferry import Taskferry\nruntime = {source}")
        command = "-m taskferry --app app:runtime worker --processes 2 --threads 2"
        with eval(source) as runtime:
            yield Deployment(
                runtime=runtime,
                start_worker=lambda: subprocess.Popen(
                    [sys.executable, *command.split()], cwd=folder, start_new_session=True
                ),
                connect=lambda: sqlite3.connect(path),
            )


class TestSQLiteSignedAndCompressed(TestSQLite):
    keys = "signing_keys=['new', 'old'], compress=True"


class TestInline(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def deployment(cls):
        mapping = {"backends": {"now": {"factory": "inline"}}, "allowed_modules": [TASKS]}
        return Deployment(runtime=Taskferry.from_mapping(mapping))
