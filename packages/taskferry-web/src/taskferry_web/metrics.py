"""The state of the queues, in Prometheus's text format."""

from collections.abc import Iterable, Mapping

from taskferry import Runtime, State
from taskferry.cli import plain

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def exposition(runtime: Runtime) -> str:
    """Gauges only: deleting or requeueing jobs lowers any count that the store could give."""
    stats, ages = runtime.jobs.stats(), runtime.activity.oldest_ready()
    workers = runtime.workers.list()
    alive = [worker for worker in workers if worker.alive]
    queues = stats.queue_names
    gauges = [
        _gauge(
            "jobs",
            "Jobs in the store.",
            (
                ({"queue": queue, "state": state}, stats.queues.get(queue, {}).get(state, 0))
                for queue in queues
                for state in State
            ),
        ),
        _gauge(
            "queue_oldest_ready_seconds",
            "How long the oldest ready job has waited.",
            (({"queue": queue}, round(ages.get(queue, 0), 3)) for queue in queues),
        ),
        _gauge(
            "queue_paused",
            "1 if the queue is paused.",
            (({"queue": queue}, int(queue in stats.paused)) for queue in queues),
        ),
        _gauge(
            "queue_workers",
            "Live workers that serve the queue.",
            (({"queue": queue}, sum(each.serves(queue) for each in alive)) for queue in queues),
        ),
        _gauge(
            "workers",
            "Workers, by whether their lease holds.",
            [({"status": "alive"}, len(alive)), ({"status": "silent"}, len(workers) - len(alive))],
        ),
        _gauge("worker_slots", "Slots of live workers.", [({}, sum(w.slots for w in alive))]),
    ]
    return "".join(gauges)


def _gauge(name: str, meaning: str, samples: Iterable[tuple[Mapping[str, str], float]]) -> str:
    lines = [f"# HELP taskferry_{name} {meaning}\n# TYPE taskferry_{name} gauge\n"]
    for labels, value in samples:
        pairs = ",".join(
            f'{label}="{plain(text).translate(_ESCAPES)}"' for label, text in labels.items()
        )
        lines.append(f"taskferry_{name}{'{' + pairs + '}' if pairs else ''} {value}\n")
    return "".join(lines)
