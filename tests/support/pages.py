"""Following a documentation page, as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.docs import ROOT, marked_blocks

_FILE = re.compile(r"# ([\w/]+\.py)\n")
_PRELUDE = """\
import subprocess as _subprocess, pathlib as _pathlib, importlib as _importlib

def _write(name, text):
    _pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)
    _pathlib.Path(name).write_text(text)
    _importlib.invalidate_caches()

"""


def follow(page, folder, python=sys.executable):
    """Run the page's examples in order in `folder`, and return what they printed.

    A Python block that starts with `# name.py` is saved under that name. Other Python blocks make
    one script. In a console block, the lines that start with `$ ` are run.
    """
    script = [_PRELUDE]
    for language, text, covered_by in marked_blocks(page):
        if covered_by:
            assert (ROOT / covered_by).exists(), f"{page} names a missing test, {covered_by}"
        elif language == "python" and (name := _FILE.match(text)):
            script.append(f"_write({name[1]!r}, {text!r})")
        elif language == "python":
            script.append(text)
        elif language == "console":
            commands = re.findall(r"^\$ ((?:.*\\\n)*.*)", text, re.M)
            script += [f"_subprocess.run({line!r}, shell=True, check=True)" for line in commands]
    (folder / "page.py").write_text("\n".join(script))
    return run([python, "-u", "page.py"], folder)


def run(command, folder, **variables):
    """Run a command with the programs beside `command[0]` first on the path."""
    path = os.pathsep.join([str(Path(command[0]).parent), os.environ["PATH"]])
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | {"PATH": path} | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout
