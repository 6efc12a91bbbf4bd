"""Comparing the store's account of a chaos run with what producers and jobs testified."""

import contextlib
import os
import sqlite3
import threading
from collections import Counter, defaultdict

from taskferry import BackendError, Outcome, State
from taskferry.model import ids


class Audit:
    def __init__(self, runtime, witness):
        self.acknowledged = {}
        self._starts = defaultdict(list)
        self._runtime = runtime
        self._first_final = {}
        os.mkfifo(witness)
        # Open for writing too, so that it never ends when a witness dies.
        self._pipe = os.open(witness, os.O_RDWR)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _listen(self):
        with open(self._pipe, closefd=False) as lines:
            for line in iter(lines.readline, "\n"):
                event, id, number = line.split()
                if event == "started":
                    self._starts[id].append(int(number))
                else:
                    self.acknowledged[id] = int(number)

    def look(self):
        """Note the first final state of each job, so that a second one would show."""
        pending = [id for id in list(self.acknowledged) if id not in self._first_final]
        with contextlib.suppress(BackendError):
            states = self._runtime.backends.named(None).states(pending)
            for id, state in zip(pending, states, strict=True):
                assert state is not None, f"{id} was acknowledged and is lost"
                if state.finished:
                    self._first_final[id] = state

    def conclude(self):
        """Check every job, and return a tally."""
        os.write(self._pipe, b"\n")
        self._listener.join()
        os.close(self._pipe)
        jobs = {job.id: job for job in self._runtime.jobs.list(limit=2**31 - 1)}
        assert not (lost := self.acknowledged.keys() - jobs.keys()), f"Lost: {lost}"
        assert not (ghosts := self._starts.keys() - jobs.keys()), f"Never stored: {ghosts}"
        for batch, count in Counter(job.group for job in jobs.values() if job.group).items():
            assert count == len(ids.batch_members(batch)), f"{batch} is half written"
        for job in jobs.values():
            self._check(job, self._starts[job.id])
        tally = Counter(job.state.value for job in jobs.values())
        tally["started again after a fault"] = sum(
            len(self._starts[id]) > 1 + job.task.endswith("flaky") for id, job in jobs.items()
        )
        return tally

    def _check(self, job, starts):
        about = job, starts
        assert job.state is self._first_final.get(job.id, job.state), about
        assert len(set(starts)) == len(starts) <= len(job.attempts), about
        assert job.max_attempts != 1 or len(starts) <= 1, about
        outcomes = [attempt.outcome for attempt in job.attempts]
        assert outcomes.count(Outcome.SUCCEEDED) == (job.state is State.SUCCEEDED), about
        if job.state is State.SUCCEEDED:
            value, attempt = job.result
            assert value == self.acknowledged.get(job.id, value), about
            assert attempt == max(starts) == len(outcomes), about
        elif job.state is State.FAILED:
            assert outcomes[-1] in (Outcome.LOST, Outcome.INTERRUPTED), about
            assert job.max_attempts == 1 or outcomes.count(Outcome.LOST) == 3, about
        else:
            assert job.state is State.SKIPPED, about
            assert self._runtime.group(job.group).counts()[State.FAILED] and not starts, about


def check_sqlite(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def check_postgres(url):
    import psycopg

    with psycopg.connect(url) as db:
        miscounted = """SELECT queue, state FROM (
            SELECT queue, state, jobs FROM taskferry_counts
            UNION ALL SELECT queue, state, -1 FROM taskferry_jobs
        ) AS both_sides GROUP BY 1, 2 HAVING sum(jobs) <> 0"""
        assert not db.execute(miscounted).fetchall()
        db.execute("CREATE EXTENSION amcheck")
        assert not db.execute("SELECT * FROM verify_heapam('taskferry_jobs')").fetchall()
        indexes = "FROM pg_stat_user_indexes WHERE relname LIKE 'taskferry_%'"
        assert db.execute(f"SELECT bt_index_check(indexrelid, true) {indexes}").fetchall()
