"""Turning a name off the wire into a function that may be run."""

import inspect
from collections.abc import Iterable
from types import ModuleType

from taskferry.model.errors import ConfigError, TaskNotAllowed, TaskNotFound, suggestion
from taskferry.model.names import load_module, module_name, task_name
from taskferry.run import canary
from taskferry.run.target import Target
from taskferry.run.task import Task, declared


class FunctionRegistry:
    """Allows the `@task` functions imported so far, and public functions in `allowed_modules`.

    "myapp" allows `myapp` and `myapp.tasks`, but not `myapp_other`. Nothing else is imported.
    `hint` ends each refusal, and says where the list is configured.
    """

    def __init__(
        self,
        allowed_modules: Iterable[str] = (),
        *,
        hint: str = "add its module to allowed_modules (--allow on the command line)",
    ) -> None:
        names = [allowed_modules] if isinstance(allowed_modules, str) else list(allowed_modules)
        for name in names:
            if not isinstance(name, str) or not all(
                part.isidentifier() for part in name.strip().replace("-", "_").split(".")
            ):
                raise ConfigError(
                    f"{name!r} in allowed_modules is not a module name. "
                    "Write 'myapp' to allow that package and everything in it."
                )
        self.allowed_modules = tuple(module_name(name.strip()) for name in names)
        self._hint = hint
        self._found: dict[str, Target] = {}

    def allows(self, module: str) -> bool:
        """Whether the module may be imported. Importing a package's `__main__` would run it."""
        return not module.endswith(".__main__") and any(
            module == allowed or module.startswith(f"{allowed}.")
            for allowed in self.allowed_modules
        )

    def resolve(self, name: str) -> Target:
        """The function to run, or `TaskNotAllowed` or `TaskNotFound`."""
        target = declared.get(name) or self._found.get(name)
        if target is None:
            target = self._found[name] = self._find(task_name(name))
        return target

    def peek(self, name: str) -> Target | None:
        """For producers: None where only the worker can tell what the name means."""
        if not self.allowed_modules:
            return declared.get(name)
        try:
            return self.resolve(name)
        except TaskNotFound as error:
            if isinstance(error.__cause__, ImportError):
                return None
            raise

    def tasks(self) -> list[Target]:
        """Every `@task` imported so far."""
        return [declared[name] for name in sorted(declared)]

    def _find(self, name: str) -> Target:
        if name == canary.NAME:
            return Target(name, canary.canary, {})
        path, _, attribute = name.partition(":")
        if not self.allows(path):
            raise TaskNotAllowed(
                f"Task {name!r} is not allowed. Decorate it with @task in a module that the "
                f"worker imports, or {self._hint}."
            )
        module = self._import(path, name)
        if name in declared:
            return declared[name]
        if "." in attribute or attribute.startswith("_"):
            raise TaskNotAllowed(
                f"Task {name!r} is not allowed: only public functions at a module's top level are."
            )
        function = vars(module).get(attribute)
        if function is None:
            public = [key for key, value in vars(module).items() if callable(value)]
            raise TaskNotFound(
                f"Module {path!r} has no function {attribute!r}. {suggestion(attribute, public)}"
            )
        if isinstance(function, Task):
            return function.target
        inner = inspect.unwrap(function)
        if not (inspect.isfunction(inner) or inspect.isbuiltin(inner)) or not callable(function):
            raise TaskNotAllowed(f"Task {name!r} is not allowed: it is not a function.")
        if not self.allows(module_name(inner.__module__ or "")) or inner.__name__[0] == "_":
            raise TaskNotAllowed(
                f"Task {name!r} is not allowed: it is {inner.__module__}.{inner.__name__}, "
                "which is not a public function defined in allowed_modules."
            )
        return Target(name, function, {})

    @staticmethod
    def _import(path: str, name: str) -> ModuleType:
        try:
            return load_module(path)
        except (Exception, SystemExit) as error:
            raise TaskNotFound(
                f"Cannot import {path!r} for task {name!r}: {type(error).__name__}: {error}"
            ) from error
