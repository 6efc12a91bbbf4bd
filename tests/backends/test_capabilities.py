"""The capability table in the docs is the code's own answer. Run this file to print it."""

import re
from pathlib import Path

import pytest
from taskferry import Capability, Taskferry

ROOT = Path(__file__).parents[2]
ENGINES = {
    "dramatiq": {"factory": "dramatiq", "actor": "app:actor"},
    "celery": {"factory": "celery", "app": "app:app"},
    "procrastinate": {"factory": "procrastinate", "app": "app:app"},
}
# The backends of one column must agree. Asking connects to nothing.
COLUMNS = {
    "`sqlite`, `postgres`": [
        {"factory": "sqlite", "path": "jobs.db"},
        {"factory": "postgres", "url": "postgresql://127.0.0.1/jobs"},
    ],
    "Any engine with `store`": [
        entry | {"store": "sqlite:///jobs.db"} for entry in ENGINES.values()
    ],
    "`procrastinate`": [ENGINES["procrastinate"]],
    "`dramatiq`, `celery`": [ENGINES["dramatiq"], ENGINES["celery"]],
    "`inline`": [{"factory": "inline"}],
}


def capabilities_of(entries):
    (shared,) = {Taskferry.from_mapping({"backends": {"a": e}}).capabilities() for e in entries}
    return shared


def table():
    columns = [capabilities_of(entries) for entries in COLUMNS.values()]
    rows = [["Capability", *COLUMNS], ["---"] * (len(columns) + 1)]
    for each in Capability:
        rows.append([f"`{each.name}`", *("yes" if each in has else "no" for has in columns)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


@pytest.mark.parametrize("page", ["docs/backends.md", "README.md"])
def test_the_table_is_current(page):
    text = (ROOT / page).read_text()
    copies = re.findall(r"<!-- capabilities -->(.*?)<!-- /capabilities -->", text, re.S)
    assert [copy.strip() for copy in copies] == [table()], f"Paste this into {page}:\n{table()}"


if __name__ == "__main__":
    print(table())
