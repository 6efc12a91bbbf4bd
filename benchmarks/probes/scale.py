"""Deep stores, busy slots, idle workers and import time."""

import statistics
import subprocess
import sys
import time
from types import ModuleType

from benchmarks import tasks
from benchmarks.job import append
from benchmarks.probes.harness import Worker, run_times
from benchmarks.setting import CPUS

NAP = 0.05
# A drain is timed over this share of the depth.
SAMPLE = 1 / 25


def depth(contender: ModuleType, load: str, count: int) -> dict[str, object]:
    """Drain and pages with `count` jobs far in the future, or else queued and then finished."""
    from benchmarks.probes.pages import Pages

    sample = max(round(count * SAMPLE), 3)
    memory: list[list[float]] = []

    def drain(total: int) -> float:
        """Run so many queued jobs, and return the seconds that the first `sample` took."""
        finished = contender.stored() + total
        with Worker(contender) as worker:
            for part in range(1, 11):
                worker.wait_for(total * part // 10)
                memory.append(worker.megabytes())
            worker.wait_for(finished, contender.stored)
        times = sorted(run_times(total))
        return times[sample - 1] - times[0]

    def drain_sample() -> float:
        contender.bulk(range(sample))
        return drain(sample)

    empty = drain_sample()
    pages = Pages(contender.runtime)
    if load == "far-future":
        contender.runtime.tasks.map(append, range(count), delay="365d")
        return pages.time(load) | {f"{load} drain": drain_sample() / empty}
    contender.bulk(range(count))
    return {
        **pages.time("queued"),
        "queued drain": drain(count) / empty,
        **pages.time("finished"),
        "finished drain": drain_sample() / empty,
        "supervisor": max(sizes[0] for sizes in memory),
        "child": max(size for sizes in memory for size in sizes[1:]),
    }


def worker(contender: ModuleType, _: str, count: int) -> dict[str, float]:
    """`count` async jobs in one process, then jobs of 50 ms on every slot, then rest."""
    runtime = contender.runtime
    contender.loop([0])
    with Worker(contender, "--processes", "1") as running:
        running.wait_for(1)
        began = time.monotonic()
        runtime.tasks.map(tasks.doze, range(1, count + 1))
        running.wait_for(count + 1, contender.stored)
        sleepers = time.monotonic() - began
    run_times(count + 1)

    naps = CPUS * max(count // 20, 3)
    with Worker(contender) as running:
        # Two at a time keep the children apart, so that each has started before the clock does.
        runtime.tasks.map(tasks.nap, range(2 * CPUS), {"seconds": 4 * NAP})
        running.wait_for(2 * CPUS)
        run_times(2 * CPUS)
        runtime.tasks.map(tasks.nap, range(naps), {"seconds": NAP})
        running.wait_for(count + 1 + 2 * CPUS + naps, contender.stored)
        ends = run_times(naps)

        def cpu() -> float:
            return sum(sum(process.cpu_times()[:2]) for process in running.processes())

        rest, before = count / 100, cpu()
        time.sleep(rest)
        idle = (cpu() - before) / rest
    busy = naps * NAP / CPUS / (max(ends) - min(ends) + NAP)
    return {"sleepers": sleepers, "unused": 100 * max(1 - busy, 0), "idle": 100 * idle}


def importing(_: ModuleType, other: str, count: int) -> dict[str, float]:
    """How long `import taskferry` takes in a new interpreter, as a multiple of another import."""

    def timed(module: str) -> float:
        code = f"from time import monotonic as now; t = now(); import {module}; print(now() - t)"
        return float(subprocess.check_output([sys.executable, "-c", code]))

    return {"import": statistics.median(timed("taskferry") / timed(other) for _ in range(count))}
