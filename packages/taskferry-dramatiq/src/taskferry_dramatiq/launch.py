"""Running the `dramatiq` command for a backend, with no worker module of the user's."""

import base64
import os
import pickle

import dramatiq
import dramatiq.cli
from taskferry.backend import Launch

# Dramatiq's processes inherit the request, and with it any secrets, which `ps` must not show.
_REQUEST = "TASKFERRY_DRAMATIQ_LAUNCH"


def run_worker(request: Launch) -> int:
    os.environ[_REQUEST] = base64.b64encode(pickle.dumps(request)).decode()
    shutdown_ms = None if request.grace is None else round(request.grace * 1000)
    flags = {
        "processes": request.processes,
        "threads": request.threads,
        "worker-shutdown-timeout": shutdown_ms,
    }
    arguments = [f"{__name__}:load_broker"]
    arguments += [f"--{name}={value}" for name, value in flags.items() if value is not None]
    if request.processes == 0:
        arguments += ["--processes=1"]  # Dramatiq runs no job in its main process.
    if request.queues:
        arguments += ["--queues", *request.queues]
    parser = dramatiq.cli.make_argument_parser()  # type: ignore[no-untyped-call]
    code: int = dramatiq.cli.main(parser.parse_args(arguments))  # type: ignore[no-untyped-call]
    return code


def load_broker() -> None:
    """Dramatiq calls this in each worker process."""
    request: Launch = pickle.loads(base64.b64decode(os.environ.pop(_REQUEST)))
    runtime = pickle.loads(request.bootstrap)()
    backend = runtime.engine_setup("dramatiq", request.backend).engine
    actor = backend.worker_actor(runtime, request.backend)
    actor.grace = request.grace
    dramatiq.set_broker(actor.broker)
