"""Starting the worker again whenever Python source changes."""

import sys
import threading
from typing import Any

from taskferry import launcher
from taskferry.cli.escaping import plain
from taskferry.cli.loading import load_runtime
from taskferry.cli.serving import run_worker
from taskferry.model.errors import ConfigError, TaskferryError

Keywords = dict[str, Any]


def serve_reloading(source: Keywords, options: Keywords) -> None:
    """Return on SIGTERM or Ctrl-C. A worker that ends is started again at the next change.

    `source` is for `load_runtime`, and `options` for `run_worker`.
    """
    try:
        import watchfiles
    except ImportError:
        raise ConfigError(
            "--reload needs watchfiles. From a Taskferry checkout: pip install '.[reload]'"
        ) from None

    def stop(*_: object) -> None:
        if stopping.is_set():
            worker.terminate()
        stopping.set()

    stopping = threading.Event()
    changes = watchfiles.watch(".", watch_filter=watchfiles.PythonFilter(), stop_event=stopping)
    with launcher.on_stop_signals(stop):
        while not stopping.is_set():
            with launcher.started(_serve, (source, options)) as worker:
                if next(changes, None):
                    print("Source changed. Restarting the worker.", file=sys.stderr)
                worker.terminate()
                worker.join()


def _serve(request: tuple[Keywords, Keywords]) -> int:
    source, options = request
    try:
        with load_runtime(**source) as runtime:
            return run_worker(runtime, **options)
    except TaskferryError as error:
        print(f"Error: {plain(error)}\nWaiting for the source to change.", file=sys.stderr)
        return 1
