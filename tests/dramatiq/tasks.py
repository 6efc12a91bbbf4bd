"""Tasks and middleware beyond those of the conformance suite."""

import contextlib
import time

from taskferry import Middleware
from taskferry.testing.conformance.tasks import note

SEALED = {
    "signing_keys": ["k" * 32],
    "serializer": "pickle",
    "compress": True,
    "middleware": [f"{__name__}:Stamp"],
}


def spin(log):
    """Run until interrupted."""
    note(log)
    while True:
        time.sleep(0.01)


class Stamp(Middleware):
    def around_submit(self, submission):
        submission.headers["stamp"] = submission.backend
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def around_run(self, job):
        yield
        note(job.args[0], "stamped", value=job.headers["stamp"])
