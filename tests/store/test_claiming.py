import pytest
from taskferry import Taskferry
from taskferry.store import claims

from tests.store.hands import TASK, store_of


@pytest.mark.parametrize(("max_attempts", "taken"), [(2, 3), (1, 1)])
def test_a_job_that_starts_once_needs_a_slot_that_is_free_now(tmp_path, max_attempts, taken):
    with Taskferry.local(tmp_path / "jobs.db") as runtime:
        runtime.tasks.map(TASK, range(5), max_attempts=max_attempts)
        appetite = claims.Appetite(slots=1, soon=2, count=5)
        assert len(store_of(runtime).write(claims.claim, "ann", appetite).claims) == taken
