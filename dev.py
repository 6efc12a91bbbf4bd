"""Run Taskferry from a clone. Needs only Python and pip, and installs nothing outside the clone.

python dev.py demo
python dev.py test [--python 3.12] [--with 'django~=6.1.0'] [--lowest] [pytest arguments]
python dev.py lint
python dev.py bench [benchmark arguments]
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TOOLS = ROOT / ".tools"
VENV = ROOT / ".venv"
SCRIPTS = "Scripts" if os.name == "nt" else "bin"


def run(*command: str | Path) -> None:
    if status := subprocess.call(command, cwd=ROOT):
        sys.exit(status)


def uv(*arguments: str | Path) -> None:
    home = TOOLS / "uv"
    path = os.pathsep.join(str(home / scripts) for scripts in ("bin", SCRIPTS))
    if not shutil.which("uv", path=path):
        print("Installing uv into .tools", file=sys.stderr)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--root-user-action=ignore"]
        run(*pip, "--no-user", "--upgrade", "--target", home, "uv>=0.9")
    run(shutil.which("uv", path=path) or "uv", "--quiet", *arguments)


def configure_uv() -> None:
    """uv does not read pip's variables, so give it the index and certificates that pip uses."""
    for theirs, ours in {"PIP_INDEX_URL": "UV_DEFAULT_INDEX", "PIP_CERT": "SSL_CERT_FILE"}.items():
        if value := os.environ.get(theirs):
            os.environ.setdefault(ours, value)
    os.environ.update(UV_PYTHON_DOWNLOADS="never", UV_PROJECT_ENVIRONMENT=str(VENV))
    os.environ.pop("VIRTUAL_ENV", None)
    # The tests start hundreds of processes, and each would compile all its imports again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def find_python(version: str) -> str:
    """pyenv hides the versions that are not selected, so ask it before leaving the search to uv."""
    if pyenv := shutil.which("pyenv"):
        found = subprocess.run([pyenv, "prefix", version], capture_output=True, text=True)
        if found.returncode == 0:
            return found.stdout.strip()
    return version


def create(venv: Path, python: str = sys.executable) -> None:
    if not (venv / "pyvenv.cfg").exists():
        uv("venv", "--python", python, venv)


def sync(*groups: str) -> Path:
    """Bring the main environment up to date, removing nothing."""
    create(VENV)
    print("Checking the packages in .venv", file=sys.stderr)
    uv("sync", "--inexact", *(f"--group={group}" for group in groups))
    return VENV


def variant(python: str | None, requirements: list[str], lowest: bool) -> Path:
    """Build a second environment, leaving the main one and the lock file alone."""
    label = " ".join([python or "", *requirements, "lowest" if lowest else ""])
    venv = ROOT / "-".join([".venv", *re.findall(r"[\w.]+", label)])
    create(venv, find_python(python) if python else sys.executable)
    print(f"Checking the packages in {venv.name}", file=sys.stderr)
    install: list[str | Path] = ["pip", "install", "--python", venv, *requirements]
    uv(*install, "--editable", ".", "--group", "dev")
    if lowest:
        # A step of its own, as only the packages' requirements have floors: the test tools do not.
        projects = [ROOT / "pyproject.toml", *ROOT.glob("packages/*/pyproject.toml")]
        floors = [f"--requirements={project}" for project in projects]
        # These must move in step with a package that has a floor.
        floors += ["psycopg[binary]", "fastapi>=0.135", "opentelemetry-sdk>=1.27"]
        uv(*install, "--upgrade", "--resolution=lowest-direct", "--all-extras", *floors)
    return venv


def run_in(venv: Path, program: str, *arguments: str) -> None:
    """Run a program of `venv`, with its other programs first on the path."""
    os.environ["PATH"] = os.pathsep.join([str(venv / SCRIPTS), os.environ.get("PATH", "")])
    run(venv / SCRIPTS / program, *arguments)


def demo(arguments: list[str]) -> None:
    # `uv sync` would first resolve every adapter and test tool, which the demo does not need.
    create(VENV)
    uv("pip", "install", "--python", VENV, "--editable", ".")
    run_in(VENV, "python", "examples/stdlib_census.py", *arguments)


def test(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="dev.py test", epilog="Other arguments go to pytest.", allow_abbrev=False
    )
    parser.add_argument("--python", help="an installed Python to test on, such as 3.12")
    parser.add_argument(
        "--with", dest="extra", action="append", default=[], help="a requirement to install too"
    )
    parser.add_argument("--lowest", action="store_true", help="use the oldest allowed dependencies")
    options, rest = parser.parse_known_args(arguments)
    wanted = (options.python, options.extra, options.lowest)
    venv = variant(*wanted) if any(wanted) else sync()
    run_in(venv, "pytest", "-n", "4", "--dist", "loadfile", *rest)


def lint(arguments: list[str]) -> None:
    argparse.ArgumentParser(prog="dev.py lint").parse_args(arguments)
    venv = sync()
    run_in(venv, "ruff", "check")
    run_in(venv, "ruff", "format", "--check")
    run_in(venv, "mypy", "--strict")
    run_in(venv, "lint-imports")


def bench(arguments: list[str]) -> None:
    run_in(sync("bench"), "python", "-m", "benchmarks", *arguments)


def main() -> None:
    commands = {command.__name__: command for command in (demo, test, lint, bench)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=commands)
    name = parser.parse_args(sys.argv[1:2]).command
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Taskferry needs Python 3.11 or later.")
    configure_uv()
    try:
        commands[name](sys.argv[2:])
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
