"""The benchmarks run, check their jobs and keep their results. No figure is judged."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from benchmarks import chart, report, results
from benchmarks.measure import ROOT
from benchmarks.results import Result, Side
from benchmarks.sections import SECTIONS


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=ROOT, env=os.environ | environment, capture_output=True, encoding="utf-8"
    )


def bench(*arguments, **environment):
    return python("-m", "benchmarks", *arguments, "--scale", 0.001, **environment)


def pair(ours, other, target, unit="/s"):
    return Result(unit, target, [Side("Taskferry", "", 9, ours), Side("Peer", "A note.", 9, other)])


def test_rows_of_every_section_run_and_later_runs_join_the_same_file(tmp_path):
    file = tmp_path / "results.json"
    first = bench("scale sqlite far-future", "wide sqlite python", "--json", file)
    assert first.returncode == 0, first.stderr
    saved = json.loads(file.read_text())

    second = bench("soak sqlite", "--minutes", 0.01, "--json", file)
    assert second.returncode == 0, second.stderr
    assert json.loads(file.read_text()).items() > saved.items()

    printed = bench("--report", "--json", file).stdout
    for line in ("| million far-future: slowest admin", "| python requeue, per job", "| Minute |"):
        assert line in printed


def test_a_failing_trial_does_not_stop_the_next(tmp_path):
    (tmp_path / "redis-server").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "redis-server").chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    done = bench("dramatiq submit", "wide sqlite tagged", PATH=path)
    assert done.returncode == 1
    assert "| dramatiq submit vs Dramatiq | failed |" in done.stdout
    assert "failed" not in done.stdout.partition("| tagged types: drain")[2]
    assert "| tagged types: drain" in done.stdout


@pytest.mark.parametrize("indexes", [[0, 1], [0, 1, 1], [0, 1, 2, 2]])
def test_a_lost_or_repeated_job_fails_the_trial(tmp_path, indexes):
    code = f"""from benchmarks.job import append
from benchmarks.probes.harness import run_times
list(map(append, {indexes}))
run_times(3)"""
    done = python("-c", code, BENCH_FOLDER=str(tmp_path), BENCH_URL="", BENCH_VARIANT="")
    assert "Expected 3 jobs once each" in done.stderr


def test_ratios_and_verdicts_reach_the_table_and_the_chart(tmp_path):
    rows = {
        "sqlite drain vs Huey": pair([2000, 3000, 9000], [100, 100, 100], 25),
        "sqlite submit vs Huey": pair([50], [100], 1.3),
        "sqlite wake vs Huey": pair([2], [80], 25, "ms"),
        "sqlite bulk vs flexiq": pair([], [100], 3),
    }
    results.save(tmp_path / "results.json", {"table": rows})
    saved = results.load(tmp_path / "results.json")

    lines = report.markdown(saved).splitlines()
    assert lines[4:8] == [
        "| sqlite drain vs Huey | 3,000/s | 233% | 100/s | 0% | 30x | 25x | yes |",
        "| sqlite submit vs Huey | 50/s | 0% | 100/s | 0% | 0.5x | 1.3x | **no** |",
        "| sqlite bulk vs flexiq | failed |  | 100/s | 0% |  | 3x | **no** |",
        "| sqlite wake vs Huey | 2 ms | 0% | 80 ms | 0% | 40x | 25x | yes |",
    ]
    drawn = [each.get("class") for each in ElementTree.fromstring(chart.svg(saved))]
    assert [each for each in drawn if each in ("ahead", "behind")] == ["ahead", "behind", "ahead"]


def test_each_row_has_a_name_of_its_own():
    for rows in SECTIONS.values():
        assert len({row.name for row in rows}) == len(rows)


def test_another_kind_of_file_is_not_overwritten(tmp_path):
    file = tmp_path / "notes.json"
    file.write_text("[1]")
    done = bench("wide sqlite tagged", "--json", file)
    assert "does not hold benchmark results" in done.stderr
    assert file.read_text() == "[1]"
