"""Running this same command again whenever Python source changes."""

import os
import signal
import subprocess
import sys

from taskferry.model.errors import ConfigError

_MARK = "TASKFERRY_RELOADED"


def is_reloaded() -> bool:
    """Whether this process is the one that `rerun_on_change` started."""
    return os.environ.pop(_MARK, None) is not None


def rerun_on_change() -> None:
    """Return on SIGTERM or Ctrl-C. A run that crashes is started again at the next change."""
    try:
        import watchfiles
    except ImportError:
        raise ConfigError(
            "--reload needs watchfiles. From a Taskferry checkout: pip install '.[reload]'"
        ) from None

    def start() -> subprocess.Popen[bytes]:
        command = [sys.executable, *sys.orig_argv[1:]]
        # In its own session, it hears each Ctrl-C once: from here.
        return subprocess.Popen(command, env={**os.environ, _MARK: "1"}, start_new_session=True)

    def stop(*_: object) -> None:
        stopping.append(True)
        worker.terminate()

    stopping: list[bool] = []
    worker = start()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    sources = watchfiles.PythonFilter()
    try:
        for changes in watchfiles.watch(
            ".", watch_filter=sources, rust_timeout=200, yield_on_timeout=True
        ):
            if changes:
                print("Source changed. Restarting the worker.", file=sys.stderr)
                worker.terminate()
                worker.wait()
            if stopping:
                break
            if changes:
                worker = start()
    finally:
        if not stopping:
            worker.terminate()
        worker.wait()
