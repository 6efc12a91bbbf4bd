from taskferry import Taskferry, Workflow

from tests.store.hands import TASK, Hand, store_of


def test_a_result_stays_while_a_failed_step_could_need_it(tmp_path):
    with Taskferry.local(tmp_path / "jobs.db") as runtime:
        flow, hand = Workflow("flow"), Hand(store_of(runtime), "ann")
        flow.add_task(TASK, depends_on=[flow.add_task(TASK)], max_attempts=1)
        flow.submit_all(runtime)
        hand.exchange(failed=hand.exchange(1, succeeded=hand.exchange(1)))
        assert runtime.jobs.clear(state="succeeded") == 0
        assert runtime.jobs.clear() == 2
