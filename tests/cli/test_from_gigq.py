"""The guide's two scripts do the same thing."""

import sys

import pytest

from tests.support.docs import blocks
from tests.support.pages import run


@pytest.mark.parametrize("index", [0, 1], ids=["gigq", "taskferry"])
def test_the_script_and_its_port(tmp_path, index):
    scripts = [text for language, text in blocks("from-gigq.md") if language == "python"]
    (tmp_path / "words.py").write_text(scripts[index])
    assert run([sys.executable, "words.py"], tmp_path).endswith("Hello, Alice!\n5\n4\n")
