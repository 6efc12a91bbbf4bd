"""Fetch, transform and load: the metadata of every installed package, into a SQLite catalogue.

    python examples/pipeline.py [CATALOGUE]
    BROKER_URL=redis://localhost:6379 python examples/pipeline.py    # the same, on Dramatiq

            ┌─ fetch ── transform ─┐
    prepare ┼─ fetch ── transform ─┼ load
            └─ fetch ── transform ─┘

The script serves the metadata to itself over HTTP, so it needs no network.
"""

import os
import re
import sqlite3
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from email.parser import HeaderParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distributions
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from taskferry import Limit, Retry, Taskferry, Workflow, task

backend = {"factory": "sqlite", "path": "pipeline-jobs.db"}
if broker := os.environ.get("BROKER_URL"):
    backend = {"factory": "dramatiq", "broker": broker, "store": "sqlite:///pipeline-jobs.db"}
runtime = Taskferry.from_mapping({"backends": {"main": backend}})


@dataclass
class Package:
    name: str
    version: str
    requires: set[str]


@task
def prepare(catalogue: Path) -> None:
    with closing(sqlite3.connect(catalogue)) as db:
        db.execute("CREATE TABLE IF NOT EXISTS packages (name TEXT PRIMARY KEY, version TEXT)")
        db.execute("CREATE TABLE IF NOT EXISTS requirements (package TEXT, requires TEXT)")


@task(max_attempts=5, retry=Retry(delay=0.5, on=[OSError]), limit=Limit("index", concurrency=4))
def fetch(url: str) -> str:
    with build_opener(ProxyHandler({})).open(url, timeout=10) as response:
        return str(response.read(), "utf-8")


@task
def transform(metadata: str) -> Package:
    headers = HeaderParser().parsestr(metadata)
    needed = [line for line in headers.get_all("Requires-Dist", []) if "extra" not in marker(line)]
    return Package(normal(headers["Name"]), headers["Version"], set(map(normal, needed)))


@task
def load(catalogue: Path, packages: list[Package]) -> list[tuple[str, int]]:
    """Replace the catalogue in one transaction, so that a second run of this job does no harm."""
    with closing(sqlite3.connect(catalogue)) as db, db:
        db.execute("DELETE FROM packages")
        db.execute("DELETE FROM requirements")
        db.executemany(
            "INSERT INTO packages VALUES (?, ?)", [(each.name, each.version) for each in packages]
        )
        db.executemany(
            "INSERT INTO requirements VALUES (?, ?)",
            [(each.name, name) for each in packages for name in each.requires],
        )
        return db.execute(
            "SELECT requires, count(*) FROM requirements GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5"
        ).fetchall()


def marker(requirement: str) -> str:
    return requirement.partition(";")[2]


def normal(requirement: str) -> str:
    """The name in a requirement such as "Typing_Extensions>=4", spelled as an index spells it."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


def pipeline(urls: list[str], catalogue: Path) -> Workflow:
    flow = Workflow("catalogue")
    ready = flow.add_task(prepare, catalogue)
    pages = [flow.add_task(fetch, url, depends_on=ready) for url in urls]
    packages = [flow.add_task(transform, page) for page in pages]
    flow.add_task(load, catalogue, packages)
    return flow


@contextmanager
def index() -> Iterator[list[str]]:
    """Serve each installed package's metadata, and yield the addresses."""
    pages = {
        f"/{normal(each.name)}": text.encode()
        for each in distributions()
        if (text := each.read_text("METADATA"))
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response_only(200 if self.path in pages else 404)
            self.end_headers()
            self.wfile.write(pages.get(self.path, b""))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield [f"http://127.0.0.1:{server.server_port}{path}" for path in pages]
        finally:
            server.shutdown()


@contextmanager
def worker() -> Iterator[None]:
    """Run `taskferry worker`, which starts Dramatiq's own if that is the backend."""
    command = ["taskferry", "--app", "pipeline:runtime", "worker", "--processes=2", "--threads=2"]
    path = os.pathsep.join(sys.path)
    with subprocess.Popen(
        [sys.executable, "-m", *command], env=os.environ | {"PYTHONPATH": path}
    ) as process:
        try:
            yield
        finally:
            process.terminate()


def main(catalogue: Path) -> None:
    with runtime, index() as urls, worker():
        group = pipeline(urls, catalogue.resolve()).submit_all(runtime)
        most_required = group.results(timeout="2m")[-1]
    print(f"{len(group)} jobs loaded {len(urls)} packages into {catalogue}. The most required:")
    for name, count in most_required:
        print(f"{count:>5}  {name}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "catalogue.db"))
