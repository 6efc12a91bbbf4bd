from collections.abc import Iterable

from procrastinate import App, PsycopgConnector

from benchmarks.job import append
from benchmarks.setting import URL

app = App(connector=PsycopgConnector(conninfo=URL, max_size=8))
task = app.task(name="append")(append)


def worker_command(module: str) -> list[str]:
    return f"procrastinate --log-level warning --app {module}.app worker --concurrency 8".split()


WORKER = worker_command(__name__)


def prepare() -> None:
    app.open()
    app.schema_manager.apply_schema()


def loop(indexes: Iterable[int]) -> None:
    for index in indexes:
        task.defer(index=index)


def bulk(indexes: range) -> None:
    task.batch_defer(*({"index": index} for index in indexes))
