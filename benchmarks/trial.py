"""One trial, in a process of its own. The figures go to figures.json.

Usage: python -m benchmarks.trial CONTENDER LOAD COUNT PROBE
"""

import json
import signal
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

from benchmarks.job import LEDGER
from benchmarks.setting import FOLDER


def main(module: str, load: str, count: str, probe: str) -> None:
    Path(LEDGER).touch()
    contender = import_module(f"benchmarks.contenders.{module}")
    if hasattr(contender, "prepare"):
        contender.prepare()
    figures = resolve_name(f"benchmarks.probes.{probe}")(contender, load, int(count))
    Path(FOLDER, "figures.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    main(*sys.argv[1:])
