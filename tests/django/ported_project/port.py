"""Port this django-q2 project by changing only imports and settings, run it, and check its output.

It needs nothing but the standard library and the queue, so it also runs against built wheels.
With --unported it runs the project as it is, on django-q2, which is where expected.txt comes from.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
SETTING = 'TASKFERRY = {"worker": {"processes": 1}, "options": {"timeout": 30, "max_attempts": 1}}'


def port(project):
    for path in project.glob("library/**/*.py"):
        path.write_text(re.sub(r"(?m)^from django_q\b", "from taskferry_django", path.read_text()))
    settings = project / "site_config/settings.py"
    text = settings.read_text().replace('"django_q"', '"taskferry_django"')
    settings.write_text(re.sub(r"(?m)^Q_CLUSTER = .*", SETTING, text))


def tour(project):
    manage = [sys.executable, project / "manage.py"]
    subprocess.run([*manage, "migrate", "--run-syncdb", "--verbosity=0"], check=True)
    with subprocess.Popen([*manage, "qcluster"]) as cluster:
        try:
            return subprocess.check_output([*manage, "tour"], text=True, timeout=170)
        finally:
            cluster.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        project = shutil.copytree(HERE, Path(folder, "project"))
        if sys.argv[1:] != ["--unported"]:
            port(project)
        print(output := tour(project), end="")
    if output != (HERE / "expected.txt").read_text():
        sys.exit("That differs from expected.txt.")
