"""Random graphs with random failures, cancels and requeues, under several worker processes."""

import random
from collections import Counter
from pathlib import Path

from taskferry import Retry, State, Workflow

from tests.support.waiting import until
from tests.workflows.tasks import checksum, node

SEEDS = range(12)
BROKEN = {State.FAILED, State.CANCELLED, State.SKIPPED}


class Graph:
    def __init__(self, seed, runtime, log):
        self.chance = chance = random.Random(seed)
        self.log = log.beside(seed)
        flow = Workflow(f"seed {seed}")
        self.parents, self.values = [], []
        for name in range(chance.randint(2, 40)):
            parents = chance.sample(range(name), min(name, chance.choice([0, 1, 1, 2, 3, 8])))
            flow.add_task(
                node,
                *(self.log.path, name, chance.random() < 0.2),
                depends_on=[flow.steps[parent] for parent in parents],
                queue=chance.choice(["default", "other"]),
                priority=chance.randrange(3),
                max_attempts=2,
                retry=Retry(delay=0),
            )
            self.parents.append(parents)
            self.values.append(checksum(name, [self.values[parent] for parent in parents]))
        self.faulty = {name for name in range(len(flow.steps)) if chance.random() < 0.12}
        for name in self.faulty:
            Path(self.log.beside(name).path).touch()
        self.group = flow.submit_all(runtime)

    def mend(self, names):
        for name in self.faulty & set(names):
            Path(self.log.beside(name).path).unlink()
            self.faulty.remove(name)

    def meddle(self, runtime):
        name = self.chance.randrange(len(self.group))
        if self.chance.random() < 0.4:
            self.group[name].cancel()
        else:
            runtime.jobs.requeue(self.chance.sample(list(self.group), len(self.group) // 2))

    def check(self, *, cancels):
        self.group.wait(60)
        states = [handle.status() for handle in self.group]
        for name, (state, parents) in enumerate(zip(states, self.parents, strict=True)):
            if any(states[parent] in BROKEN for parent in parents):
                expected = State.SKIPPED
            else:
                expected = State.FAILED if name in self.faulty else State.SUCCEEDED
            assert state in (expected, cancels and State.CANCELLED), (self.group.id, name)

    def check_order(self):
        ended = set()
        for event in self.log.events(None):
            assert ended.issuperset(self.parents[event["name"]]), (self.log.path, event)
            if event["event"] == "end":
                ended.add(event["name"])

    def successes(self):
        return Counter(event["name"] for event in self.log.events("end"))


def test_random_graphs(runtime, log, start_worker):
    for _ in range(3):
        start_worker()
    until(lambda: len(runtime.workers.list()) == 3, 60)
    calm = [Graph(seed, runtime, log) for seed in SEEDS]
    for graph in calm:
        graph.check(cancels=False)
        graph.mend(graph.chance.sample(sorted(graph.faulty), len(graph.faulty) // 2))
        runtime.jobs.requeue(group=graph.group.id)
    for graph in calm:
        graph.check(cancels=False)

    stormy = []
    for seed in SEEDS:
        stormy.append(Graph(seed + len(SEEDS), runtime, log))
        for graph in stormy[-2:] * 6:
            graph.meddle(runtime)
    for graph in stormy:
        graph.check(cancels=True)

    for graph in calm + stormy:
        graph.mend(graph.faulty)
        runtime.jobs.requeue(graph.group)
    for graph in calm + stormy:
        assert graph.group.results(60) == graph.values
        graph.check_order()
    for graph in calm:
        assert graph.successes() == Counter(range(len(graph.group)))
