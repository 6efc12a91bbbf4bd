"""The processes of a chaos run, and the faults that befall them."""

import contextlib
import os
import subprocess
import sys
import threading
from functools import partial

import psutil

from benchmarks.chaos.workload import MODULE
from tests.support.docs import ROOT
from tests.support.processes import children_of, is_gone

LEASE = 1.5


class Fleet:
    """Two producers and two workers. A fault that passes is undone on a timer, so they overlap."""

    def __init__(self, url, server, folder, dice):
        self._url, self._server, self._folder, self._dice = url, server, folder, dice
        self._timers = []
        self.producers = [self._producer() for _ in range(2)]
        self.workers = [self._worker() for _ in range(2)]

    def _start(self, *arguments):
        with open(self._folder / "output.log", "ab") as log:
            return subprocess.Popen(
                [sys.executable, "-m", *arguments],
                cwd=ROOT,
                env=os.environ | {"CHAOS_WITNESS": str(self._folder / "witness")},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
            )

    def _producer(self):
        return self._start(MODULE, self._url, str(self._dice.random()))

    def _worker(self):
        options = ["--processes=2", "--threads=2", f"--lease={LEASE}"]
        return self._start(
            "taskferry", f"--db={self._url}", f"--allow={MODULE}", "worker", *options
        )

    def order(self, jobs):
        for producer in self.producers:
            producer.stdin.write(b"%d\n" % max(jobs // len(self.producers), 1))

    def revive(self):
        """Restart workers that could not start, as a service manager would."""
        for index, worker in enumerate(self.workers):
            if worker.poll() is not None:
                self._replace(self.workers, index, self._worker)

    def faults(self):
        usual = [self.kill_producer, self.kill_supervisor, self.kill_child, self.fill_disk]
        usual += [self.suspend_producer, self.suspend_supervisor, self.suspend_child]
        return usual + ([self.crash_server] if self._server else [])

    def kill_producer(self):
        self._replace(self.producers, self._dice.randrange(2), self._producer)

    def kill_supervisor(self):
        self._replace(self.workers, self._dice.randrange(2), self._worker)

    def kill_child(self):
        _apply(psutil.Process.kill, self._children()[:1])

    def suspend_producer(self):
        self._suspend([self._dice.choice(self.producers).pid])

    def suspend_supervisor(self):
        self._suspend([self._dice.choice(self.workers).pid])

    def suspend_child(self):
        self._suspend(self._children()[:1])

    def fill_disk(self):
        """For a while, no process that writes the database may write a byte to any file."""
        own = [process.pid for process in self.producers + self.workers]
        writers = self._server.pids()[1:] if self._server else own
        account = self._server.account if self._server else {}

        def limit(size, process):
            command = ["prlimit", f"--pid={process.pid}", f"--fsize={size}:"]
            subprocess.run(command, capture_output=True, **account)

        self._for_a_while(partial(limit, 0), partial(limit, "unlimited"), writers, 0.5)

    def crash_server(self):
        self._server.kill()
        self._server.start()

    def _children(self):
        self.revive()
        children = [pid for worker in self.workers for pid in children_of(worker)]
        return sorted(children, key=lambda _: self._dice.random())

    def _replace(self, processes, index, start):
        processes[index].kill()
        processes[index].communicate()
        processes[index] = start()

    def _suspend(self, pids):
        seconds = self._dice.choice([0.1, 0.5, 2 * LEASE])
        self._for_a_while(psutil.Process.suspend, psutil.Process.resume, pids, seconds)

    def _for_a_while(self, do, undo, pids, seconds):
        _apply(do, pids)
        self._timers.append(threading.Timer(seconds, _apply, (undo, pids)))
        self._timers[-1].start()

    def calm(self):
        """Wait for the last fault to pass."""
        for timer in self._timers:
            timer.join()

    def stop(self, processes):
        """Ask these to stop, and return their exit codes."""
        for process in processes:
            process.terminate()
        return [process.communicate(timeout=60) and process.returncode for process in processes]

    def survivors(self):
        """Every process of this run that is still alive."""
        witness = str(self._folder / "witness")
        return [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("CHAOS_WITNESS") == witness
            and not is_gone(process.pid)
        ]


def _apply(action, pids):
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            action(psutil.Process(pid))
