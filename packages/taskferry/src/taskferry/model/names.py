"""`module:name` references, which mean the same whether a file is run or imported."""

import os
import sys
from types import ModuleType
from typing import Any

# multiprocessing gives the script the second name in child processes.
_SCRIPT = ("__main__", "__mp_main__")


def module_name(name: str) -> str:
    """The name under which another process would import this module."""
    if name not in _SCRIPT:
        return name
    script = sys.modules.get(name)
    if spec := getattr(script, "__spec__", None):
        return str(spec.name)
    if path := getattr(script, "__file__", None):
        return os.path.splitext(os.path.basename(str(path)))[0]
    return "__main__"


def qualified_name(value: Any) -> str:
    """`module:name` for a function or class."""
    return f"{module_name(value.__module__)}:{value.__qualname__}"


def loaded_module(name: str) -> ModuleType | None:
    """The module of this name if it is already imported, the running script included."""
    if name == module_name("__main__"):
        return sys.modules["__main__"]
    return sys.modules.get(name)
