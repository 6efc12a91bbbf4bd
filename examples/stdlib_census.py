"""Parse every file of Python's standard library, one job per file, and print what is in it.

python examples/stdlib_census.py [FOLDER]
"""

import ast
import logging
import os
import sys
import sysconfig
import tempfile
import threading
import time
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from rich.progress import track
from taskferry import JobFailed, Retry, Taskferry, task


@dataclass
class Census:
    lines: int
    functions: int
    classes: int
    imports: set[str]


@task(retry=Retry(on=[OSError]))
def survey(path: Path) -> Census:
    source = path.read_bytes()
    with warnings.catch_warnings(action="ignore"):
        nodes = list(ast.walk(ast.parse(source, path.name)))
    imports = [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    imports += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    return Census(
        lines=len(source.splitlines()),
        functions=sum(isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) for node in nodes),
        classes=sum(isinstance(node, ast.ClassDef) for node in nodes),
        imports={name.partition(".")[0] for name in imports},
    )


def main(root: Path) -> None:
    files = sorted(path for path in root.rglob("*.py") if "site-packages" not in path.parts)
    if not files:
        sys.exit(f"There are no Python files in {root}.")
    # The summary counts the failures, so spare the progress bar their tracebacks.
    logging.getLogger("taskferry.worker.jobs").setLevel(logging.CRITICAL)
    began = time.perf_counter()
    surveyed: list[Census] = []
    failed: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder, Taskferry.local(f"{folder}/jobs.db") as runtime:
        jobs = runtime.tasks.map(survey, files)
        worker = runtime.worker(processes=os.cpu_count() or 1)
        thread = threading.Thread(target=worker.run)
        thread.start()
        try:
            for job in track(jobs, f"Parsing {len(jobs):,} files"):
                try:
                    surveyed.append(job.result())
                except JobFailed as error:
                    failed[error.type] += 1
        finally:
            worker.stop()
            thread.join()

    imported = Counter(name for each in surveyed for name in each.imports).most_common(5)
    print(f"{len(files):,} jobs in {time.perf_counter() - began:.1f} s")
    print(f"{sum(each.lines for each in surveyed):>11,} lines in {len(surveyed):,} files")
    print(f"{sum(each.functions for each in surveyed):>11,} functions")
    print(f"{sum(each.classes for each in surveyed):>11,} classes")
    print("Most imported:", ", ".join(f"{name} ({count:,})" for name, count in imported))
    for kind, count in failed.items():
        print(f"{count} jobs failed with {kind}. (Python's own tests include broken files.)")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else sysconfig.get_path("stdlib")))
