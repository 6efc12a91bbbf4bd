import pytest

from tests.django.running import run_suite
from tests.support.servers import PostgresServer


@pytest.mark.timeout(600)
def test_the_suite():
    # The suite restarts a server of its own. This skips it, if PostgreSQL is not installed.
    PostgresServer().close()
    run_suite("postgres")
