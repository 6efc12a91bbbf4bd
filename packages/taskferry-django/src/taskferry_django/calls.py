"""Reading django-q2's keywords: which are the function's, and what the others mean here."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from django.conf import settings
from msgspec import Struct
from taskferry import InvalidOption, Task
from taskferry.model.errors import suggestion
from taskferry.model.names import task_name
from taskferry.model.options import Options

from taskferry_django.conf import current, setting
from taskferry_django.times import aware

Function = Callable[..., Any] | str

# The header that has `Call.notes`, as JSON.
NOTES = "django"

_RENAMED = {"task_name": "label", "cluster": "queue", "broker": "backend"}
# These say how to submit, and are no option of the job. Results are always stored, so `cached`
# has nothing to add.
_MANNERS = ("save", "sync", "cached", "chain", "ack_failure")
KEYWORDS = frozenset({"hook", "group", "timeout", *_RENAMED, *_MANNERS})


class Call(Struct):
    """A function, its arguments, and options under django-q2's names or Taskferry's."""

    func: Function
    args: Sequence[Any]
    kwargs: dict[str, Any]
    options: dict[str, Any]

    @classmethod
    def read(cls, func: Function, args: Sequence[Any], keywords: Mapping[str, Any]) -> "Call":
        """Sort `keywords` into the function's and the options."""
        kwargs = dict(keywords)
        explicit = kwargs.pop("q_options", None)
        options = {} if explicit is None else _checked(explicit)
        if loose := KEYWORDS.intersection(kwargs).difference(options):
            both = parameters_among(loose, func, len(args))
            if both and explicit is None:
                raise InvalidOption(
                    f"{both[0]!r} is both an option and a parameter of {task_name(func)}. For the "
                    f"option, write q_options={{{both[0]!r}: ...}}. For the parameter, keep the "
                    "keyword and add q_options, even if only q_options={}."
                )
            options.update((name, kwargs.pop(name)) for name in loose.difference(both))
        return cls(func, args, kwargs, options)

    def notes(self) -> dict[str, Any]:
        """What the worker should know besides the call."""
        options = self.options
        notes: dict[str, Any] = {}
        if options.get("task_name"):
            notes["name"] = str(options["task_name"])
        if options.get("group"):
            notes["group"] = str(options["group"])
        if options.get("save") is False and not options.get("hook"):
            notes["save"] = False
        return notes

    def native(self, **overrides: Any) -> tuple[Any, dict[str, Any]]:
        """The task and the options to give the runtime."""
        if self.options.get("chain"):
            raise InvalidOption("Only async_task() takes chain=. Have a task call async_chain().")
        registry = current().registry
        target = registry.resolve(task_name(self.func))
        defaults = self.func.options if isinstance(self.func, Task) else target.defaults
        options = {k: v for k, v in setting().options.items() if k not in defaults}
        for name, value in self.options.items():
            if value not in (None, "") and name not in _MANNERS:
                options[_RENAMED.get(name, name)] = _converted(name, value)
        if self.options.get("ack_failure"):
            options["max_attempts"] = 1
        options |= overrides
        if "hook" in options:
            registry.resolve(task_name(options["hook"]))
        if target.signature.parameters.keys().isdisjoint(options):
            return self.func, options
        # These are known to be options, though the function has parameters of the same names.
        return Task(target, defaults).using(**options), {}


def parameters_among(names: Iterable[str], func: Function, count: int) -> list[str]:
    """Those names that could be keywords for `func`, after `count` positional arguments."""
    target = current().registry.resolve(task_name(func))
    named = {
        name
        for name, parameter in target.signature.parameters.items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }
    return sorted(named.intersection(names).difference(target.positional[:count]))


def _converted(name: str, value: object) -> object:
    if name in ("group", "task_name"):
        return str(value)
    return aware(value) if isinstance(value, datetime) and not settings.USE_TZ else value


def _checked(options: object) -> dict[str, Any]:
    if not isinstance(options, Mapping):
        raise InvalidOption(f"q_options must be a dict, not a {type(options).__name__}.")
    known = KEYWORDS.union(Options.__annotations__)
    for name in options.keys() - known:
        raise InvalidOption(f"{name!r} in q_options is not an option. {suggestion(name, known)}")
    return dict(options)
