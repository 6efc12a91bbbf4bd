"""Django's set-up cannot be undone, so it happens only in other processes.

To run the tests in suite/ directly: SUITE_DATABASE=sqlite pytest tests/django/suite (or =postgres).
"""

import os
import shutil

import pytest

from tests.django.running import Example, run
from tests.support.docs import ROOT

collect_ignore = ["ported_project"] + ["suite"] * ("SUITE_DATABASE" not in os.environ)


@pytest.fixture(scope="session")
def migrated_example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example") / "project"
    shutil.copytree(ROOT / "examples/django_project", folder, ignore=shutil.ignore_patterns("db.*"))
    run("manage.py", "migrate", cwd=folder)
    return folder


@pytest.fixture
def example(migrated_example, tmp_path):
    """A copy of the example project, on a migrated SQLite database."""
    return Example(shutil.copytree(migrated_example, tmp_path / "project"))
