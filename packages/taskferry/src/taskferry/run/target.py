"""A function that jobs may call, with what is known about it."""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any

from taskferry.model.errors import InvalidArguments, InvalidOption, TaskNotFound
from taskferry.model.options import policy_of
from taskferry.model.policy import NO_POLICY

PARENT_RESULTS = "parent_results"

_ANYTHING = inspect.signature(lambda *args, **kwargs: None)
_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class Target:
    """`defaults` are the checked options of its `@task`, if it has one."""

    def __init__(
        self, name: str, function: Callable[..., Any], defaults: Mapping[str, Any]
    ) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TaskNotFound(
                f"{name} is a generator, so calling it would run none of its code. "
                "Return a list instead of yielding."
            )
        self.name = name
        self.function = function
        self.defaults = defaults
        self.is_async = inspect.iscoroutinefunction(function)
        policy = policy_of(defaults)
        self.policy = None if policy == NO_POLICY else policy
        self.takes_parent_results = PARENT_RESULTS in _signature(function, True).parameters
        self._fitting: set[tuple[Any, ...]] = set()

    @cached_property
    def signature(self) -> inspect.Signature:
        """As called: a decorator may supply arguments that the function it wraps requires."""
        return _signature(self.function, False)

    @cached_property
    def positional(self) -> tuple[str, ...]:
        return tuple(
            name
            for name, parameter in self.signature.parameters.items()
            if parameter.kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD
        )

    def check_arguments(self, count: int, keywords: Collection[str]) -> None:
        """Raise unless the function takes `count` positional arguments and these keywords."""
        shape = (count, *keywords)
        if shape in self._fitting:
            return
        supplied = dict.fromkeys(keywords)
        if self.takes_parent_results and PARENT_RESULTS not in self.positional[:count]:
            supplied[PARENT_RESULTS] = None
        try:
            self.signature.bind(*range(count), **supplied)
        except TypeError as error:
            raise InvalidArguments(
                f"The arguments do not fit {self.name}{self.signature}: {error}."
            ) from None
        if len(self._fitting) < 100:
            self._fitting.add(shape)

    def check_unambiguous(
        self, options: Collection[str], count: int, keywords: Collection[str]
    ) -> None:
        """Raise if an option might have been meant for a parameter that nothing else fills."""
        for name in options:
            parameter = self.signature.parameters.get(name)
            filled = name in keywords or name in self.positional[:count]
            if parameter and parameter.kind in _NAMED and not filled:
                raise InvalidOption(
                    f"{name!r} is both a job option and a parameter of {self.name}. For the "
                    f"parameter, use kwargs={{{name!r}: ...}}. For the option, fill the parameter "
                    f"too, or use task.using({name}=...)."
                )


def _signature(function: Callable[..., Any], follow_wrapped: bool) -> inspect.Signature:
    try:
        return inspect.signature(function, follow_wrapped=follow_wrapped)
    except (TypeError, ValueError):
        return _ANYTHING
