"""`module:name` references, which mean the same whether a file is run or imported."""

import os
import sys
from functools import lru_cache
from importlib import import_module
from operator import attrgetter
from types import ModuleType
from typing import Any

from taskferry.model.errors import ConfigError, TaskNotFound

# multiprocessing gives the script the second name in child processes.
_SCRIPT = ("__main__", "__mp_main__")
# With a queue's name, it must fit an entry of a PostgreSQL index.
_LONGEST = 255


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
        module, name = _split(task)
        return f"{module_name(module)}:{name}"
    if isinstance(declared := getattr(task, "__taskferry_name__", None), str):
        if not hasattr(type(task), "__taskferry_name__"):
            raise TaskNotFound(
                f"A worker would run {declared} without the decorators above its @task. "
                "Put @task first."
            )
        return declared
    module = getattr(task, "__module__", None) or ""
    name = getattr(task, "__qualname__", "")
    if not callable(task) or getattr(sys.modules.get(module), name, None) is not task:
        raise TaskNotFound(
            f"A worker could not find {task!r:.200} by name. "
            "Use a function defined at the top level of a module."
        )
    return qualified_name(task)


@lru_cache(maxsize=1024)
def _split(text: str) -> tuple[str, str]:
    given = text.strip()
    module, _, name = given.partition(":") if ":" in given else given.rpartition(".")
    parts = [*module.replace("-", "_").split("."), *name.replace(".<locals>", "").split(".")]
    if len(given) > _LONGEST or not all(part.isidentifier() for part in parts):
        raise TaskNotFound(f"{text!r:.200} is not a task name. Write 'module:function'.")
    return module, name


def load_module(name: str) -> ModuleType:
    """Import a module. A second copy of the running script would repeat its side effects."""
    return import_module("__main__" if name == module_name("__main__") else name)


def is_missing(module: str, error: BaseException) -> bool:
    """Whether the error says that this module is absent, rather than something it imports."""
    return isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")


def import_object(path: object) -> Any:
    """Follow a "module:name" from configuration, where an object may also stand for itself.

    Names off the wire never come here.
    """
    if not isinstance(path, str):
        return path
    module, colon, name = path.strip().partition(":")
    if not (module and colon and name):
        raise ConfigError(f"{path!r} is not an import path. Write 'module:name'.")
    try:
        return attrgetter(name)(load_module(module))
    except (ImportError, AttributeError) as error:
        raise ConfigError(f"Cannot import {path!r}: {error}") from error
