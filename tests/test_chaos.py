"""A short chaos run. `python -m benchmarks.chaos` makes a long one."""

from benchmarks.chaos.run import chaos
from tests.support.servers import PostgresServer


def test_chaos_on_sqlite(tmp_path):
    assert "none lost" in chaos(tmp_path, None, jobs=5000, faults=14, seed=7)


def test_chaos_on_postgres(tmp_path):
    with PostgresServer() as server:
        assert "none lost" in chaos(tmp_path, server, jobs=5000, faults=16, seed=7)
