"""Claiming and settling many jobs at once on SQLite."""

from taskferry import State, Taskferry

from tests.store.hands import TASK, Hand, store_of


def test_a_batch_costs_the_same_whatever_the_table_holds(tmp_path):
    with Taskferry.local(tmp_path / "jobs.db") as runtime:
        store, steps = store_of(runtime), []
        hand = Hand(store, "ann")
        store.write(lambda db: db.connection.set_progress_handler(lambda: steps.append(1), 100))

        def cost_of_a_batch():
            steps.clear()
            hand.exchange(succeeded=hand.exchange(343))
            return len(steps)

        runtime.tasks.map(TASK, range(400))
        alone = cost_of_a_batch()
        store.write(lambda db: db.run("ANALYZE"))
        runtime.tasks.map(TASK, range(30_000))
        assert cost_of_a_batch() < 1.2 * alone
        assert runtime.jobs.count(state=State.SUCCEEDED) == 2 * 343
