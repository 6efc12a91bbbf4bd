"""The page's own examples, pointed at a private Redis."""

import shlex
import subprocess
import sys
import tomllib

import pytest

from tests.support.docs import ROOT, blocks
from tests.support.servers import RedisServer
from tests.support.waiting import until

PAGE = list(blocks("dramatiq.md"))
INSTALL, SERVE = (shlex.split(text)[1:] for language, text in PAGE if language == "console")


@pytest.fixture
def script(rig):
    """Write the page's files, and return its one script."""
    with RedisServer() as server:
        sources = [text for language, text in PAGE if language == "python"]
        for text in filter(lambda text: text.startswith("# "), sources):
            path = rig.folder / text.split()[1]
            path.parent.mkdir(exist_ok=True)
            path.write_text(text.replace("redis://localhost:6379", server.url))
        yield next(text for text in sources if not text.startswith("# "))


def python(rig, code):
    subprocess.run([sys.executable, "-c", code], cwd=rig.folder, check=True, timeout=90)


def test_an_existing_project(rig, script):
    python(rig, script)
    rig.spawn("dramatiq", "myapp.worker")
    until(lambda: "Mail for user 42" in rig.output())


def test_no_worker_module(rig, script):
    rig.spawn(*SERVE)
    python(rig, "import app; app.runtime.tasks.submit('myapp.tasks:send_email', 7).result(60)")
    until(lambda: "Mail for user 7" in rig.output())


def test_the_install_command_names_a_real_extra():
    folder, extra = INSTALL[-1].rstrip("]").split("[")
    project = tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
    assert extra in project["optional-dependencies"]
