"""The page's own examples, pointed at a private server."""

import os
import subprocess
import sys
from pathlib import Path

from tests.postgres.conftest import open_runtime
from tests.support.docs import blocks


def test_the_examples(postgres_url, tmp_path):
    def run(program, *arguments):
        command = [Path(sys.executable).with_name(program), *arguments]
        environment = os.environ | {"DATABASE_URL": postgres_url}
        subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=90)

    page = list(blocks("postgres.md"))
    app, *script = (text for language, text in page if language == "python")
    (console,) = (text for language, text in page if language == "console")
    migrate, work = (line.split()[1:] for line in console.splitlines())
    (tmp_path / "app.py").write_text(app)
    run(*migrate)
    run("python", "-c", "\n".join(script))
    run(*work)
    with open_runtime(postgres_url) as runtime:
        results = [job.result for job in runtime.jobs.list()]
    assert results == ["Order 2 is on its way", "Order 1 is on its way"]
