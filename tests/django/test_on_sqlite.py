import pytest

from tests.django.running import run_suite


@pytest.mark.timeout(600)
def test_the_suite():
    run_suite("sqlite")
