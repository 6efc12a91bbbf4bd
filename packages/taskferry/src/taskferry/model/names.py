"""`module:name` references, which mean the same whether a file is run or imported."""

import os
import sys
from importlib import import_module
from operator import attrgetter
from types import ModuleType
from typing import Any

from taskferry.model.errors import ConfigError, TaskNotFound

# multiprocessing gives the script the second name in child processes.
_SCRIPT = ("__main__", "__mp_main__")
_LONGEST = 500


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


def task_name(task: object) -> str:
    """The name that stands for a `@task`, a function, "module:name" or "module.name"."""
    if isinstance(task, str):
        given = task.strip()
        module, _, name = given.partition(":") if ":" in given else given.rpartition(".")
        parts = [*module.replace("-", "_").split("."), *name.replace(".<locals>", "").split(".")]
        if len(given) > _LONGEST or not all(part.isidentifier() for part in parts):
            raise TaskNotFound(f"{task!r:.200} is not a task name. Write 'module:function'.")
        return f"{module_name(module)}:{name}"
    if isinstance(declared := getattr(task, "__taskferry_name__", None), str):
        return declared
    module = getattr(task, "__module__", None) or ""
    name = getattr(task, "__qualname__", "")
    if not callable(task) or getattr(sys.modules.get(module), name, None) is not task:
        raise TaskNotFound(
            f"A worker could not find {task!r:.200} by name. "
            "Use a function defined at the top level of a module."
        )
    return qualified_name(task)


def import_object(path: str) -> Any:
    """Follow a "module:name" from configuration. Names off the wire never come here."""
    module, colon, name = path.strip().partition(":")
    if not (module and colon and name):
        raise ConfigError(f"{path!r} is not an import path. Write 'module:name'.")
    try:
        # A running script is already imported, and a second copy would repeat its side effects.
        script = module == module_name("__main__")
        return attrgetter(name)(sys.modules["__main__"] if script else import_module(module))
    except (ImportError, AttributeError) as error:
        raise ConfigError(f"Cannot import {path!r}: {error}") from error
