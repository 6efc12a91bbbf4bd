import sys
from pathlib import Path

from tests.support.pages import run


def test_a_type_checker_catches_wrong_arguments_and_results(tmp_path):
    # Under --strict, an ignore that catches nothing is an error.
    usage = Path(__file__).with_name("usage.py").read_text()
    (tmp_path / "usage.py").write_text(usage)
    assert "Success" in run([sys.executable, "-m", "mypy", "--strict", "usage.py"], tmp_path)
