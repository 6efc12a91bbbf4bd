"""What a new user does: install built packages afresh, and work in an empty folder."""

import contextlib
import email
import json
import shutil
import subprocess
import sys
import zipfile

import httpx
import pytest
from packaging.requirements import Requirement
from uv import find_uv_bin

from tests.support.docs import ROOT
from tests.support.pages import follow, run
from tests.support.servers.base import HOST, free_port, listening
from tests.support.waiting import until

PACKAGES = sorted(path.name for path in ROOT.glob("packages/taskferry*"))


def uv(*arguments):
    # From the root, so that the project's `exclude-newer` applies.
    return run([find_uv_bin(), "--quiet", *arguments], ROOT)


def environment(folder, *requirements):
    uv("venv", "--python", sys.executable, folder)
    uv("pip", "install", "--python", folder, "--no-sources", *requirements)
    return folder / "bin" / "python"


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--all-packages", "--python", sys.executable, "--out-dir", folder)
    return {path.name.split("-")[0].replace("_", "-"): path for path in folder.glob("*.whl")}


@pytest.fixture(scope="module")
def core(wheels, tmp_path_factory):
    """A Python with the core alone."""
    return environment(tmp_path_factory.mktemp("core"), wheels["taskferry"])


@pytest.fixture(scope="module")
def full(wheels, tmp_path_factory):
    """A Python with every package."""
    others = ["fastapi", "redis", "psycopg[binary]"]
    return environment(tmp_path_factory.mktemp("full"), *wheels.values(), *others)


def test_each_wheel_is_whole_and_can_only_pull_our_own_packages(wheels):
    assert sorted(wheels) == PACKAGES
    for name, path in wheels.items():
        source = ROOT / "packages" / name / "src"
        files = run(["git", "ls-files"], source).split()
        with zipfile.ZipFile(path) as wheel:
            assert set(wheel.namelist()) >= {*files, f"{name.replace('-', '_')}/py.typed"}
            (metadata,) = (each for each in wheel.namelist() if each.endswith("/METADATA"))
            needs = email.message_from_bytes(wheel.read(metadata)).get_all("Requires-Dist")
        ours = [need for need in map(Requirement, needs) if need.name.startswith("taskferry")]
        assert bool(ours) == (name != "taskferry")
        # No public index may serve a version with a local label.
        assert all(str(need.specifier) == "==0.1.0+source" for need in ours)


def test_every_package_installs_from_a_git_url(tmp_path):
    url = f"git+{ROOT.as_uri()}"
    others = [f"{name} @ {url}#subdirectory=packages/{name}" for name in PACKAGES[1:]]
    python = environment(tmp_path / "venv", f"taskferry @ {url}", *others, "psycopg[binary]")
    run([python, "-c", "import " + ", ".join(PACKAGES).replace("-", "_")], tmp_path)
    follow("README.md", tmp_path, python)


@pytest.mark.parametrize("page", ["README.md", "tutorial.md", "from-gigq.md"])
def test_a_script_needs_only_the_core(core, page, tmp_path):
    follow(page, tmp_path, core)
    assert list(tmp_path.glob("*.db"))


def test_the_demo_counts_what_is_in_a_folder(core, tmp_path):
    (tmp_path / "good.py").write_text("import os\nclass A:\n    def f(self): ...\n")
    (tmp_path / "bad.py").write_text("def (")
    output = run([core, ROOT / "examples/stdlib_census.py", tmp_path], tmp_path)
    for line in ("3 lines in 1 files", "1 functions", "os (1)", "1 jobs failed with SyntaxError"):
        assert line in output


@contextlib.contextmanager
def serving(python, folder, *arguments):
    process = subprocess.Popen([python, "-m", *arguments], cwd=folder)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def test_a_fastapi_service_moves_by_config(full, tmp_path, redis_server, postgres_url):
    shutil.copytree(ROOT / "examples/fastapi_service", tmp_path, dirs_exist_ok=True)
    app = ["taskferry", "--app", "service:runtime"]

    def move_to(**backend):
        lines = [f"{key} = {json.dumps(value)}" for key, value in backend.items()]
        (tmp_path / "jobs.toml").write_text("\n".join(["[backends.main]", *lines]))
        run([full, "-m", *app, "migrate"], tmp_path)

    def order_and_read(*earlier):
        port = free_port()
        with (
            serving(full, tmp_path, "uvicorn", "service:app", f"--host={HOST}", f"--port={port}"),
            serving(full, tmp_path, *app, "worker", "--processes=1"),
            httpx.Client(base_url=f"http://{HOST}:{port}", trust_env=False, timeout=30) as client,
        ):
            until(lambda: listening(port), 60)
            id = client.post("/reports", json={"text": "Row, row your boat"}).json()["id"]
            for each in (id, *earlier):
                words = until(lambda id=each: client.get(f"/reports/{id}").json()["words"], 60)
                assert words == {"row": 2, "your": 1, "boat": 1}
            assert client.get("/reports/nothing").status_code == 404
        return id

    first = order_and_read()
    move_to(factory="dramatiq", broker=redis_server.url, store="sqlite:///jobs.db")
    order_and_read(first)
    move_to(factory="postgres", url=postgres_url)
    order_and_read()


def test_a_django_q2_project_moves_by_changing_imports_and_settings(full, tmp_path):
    run([full, ROOT / "tests/django/ported_project/port.py"], tmp_path)
