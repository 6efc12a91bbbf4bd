"""From a task and its options to a checked plan and the backend that will take it."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct

from taskferry.client.backends import Backends
from taskferry.client.config import Config
from taskferry.client.destination import Destination
from taskferry.model.errors import ConfigError, InvalidArguments, InvalidOption, TaskNotFound
from taskferry.model.names import task_name
from taskferry.model.options import NEEDS, Plan, check_options, plan_of
from taskferry.run.registry import FunctionRegistry
from taskferry.run.target import Target
from taskferry.run.task import Task, declared

_MOST_REMEMBERED = 1024


class Order(Struct, frozen=True):
    """`target` is None if only the worker can tell what the task's name means."""

    plan: Plan
    destination: Destination
    target: Target | None
    connection: object
    # Names of the positional parameters, for errors.
    names: tuple[str, ...]
    # The `@task` of this name when the order was made. Defining it anew outdates the order.
    declared: Target | None

    def refuse_dedup(self, what: str) -> None:
        if self.plan.dedup_key is not None:
            raise InvalidOption(
                f"dedup_key= stands for a single job, so {what} cannot have one. "
                "Use tasks.submit for each job that needs a key."
            )


class Desk:
    """Makes orders, and remembers them: most programs submit a few kinds of job many times."""

    def __init__(self, config: Config, backends: Backends, registry: FunctionRegistry) -> None:
        self._config = config
        self._backends = backends
        self._registry = registry
        self._orders: dict[tuple[Any, ...], Order] = {}

    def order(
        self, task: object, count: int, kwargs: Mapping[str, Any] | None, options: Mapping[str, Any]
    ) -> Order:
        """Check a call with `count` positional arguments."""
        if kwargs is not None and type(kwargs) is not dict and not isinstance(kwargs, Mapping):
            raise InvalidArguments(f"kwargs= must be a mapping, not a {type(kwargs).__name__}.")
        key = (task, count, *(kwargs or ()), None, *options.items())
        try:
            order = self._orders.get(key)
        except TypeError:
            return self._make(task, count, kwargs or (), options)
        if order is None or order.declared is not declared.get(order.plan.task):
            order = self._make(task, count, kwargs or (), options)
            if len(self._orders) >= _MOST_REMEMBERED:
                self._orders.clear()
            if order.connection is None and not any(map(_is_ambiguous, options.values())):
                self._orders[key] = order
        return order

    def _make(
        self, task: object, count: int, keywords: Collection[str], options: Mapping[str, Any]
    ) -> Order:
        name = task_name(task)
        target = self._target(task, name)
        defaults = task.options if isinstance(task, Task) else target.defaults if target else {}
        merged = check_options(options, defaults)
        if wrong := [key for key in keywords if not isinstance(key, str)]:
            raise InvalidArguments(f"The keys of kwargs= must be text, and {wrong[0]!r} is not.")
        if target:
            target.check_unambiguous(options, count, keywords)
            target.check_arguments(count, keywords)
        if "hook" in merged and (hook := self._registry.peek(merged["hook"])):
            hook.check_arguments(1, ())
        plan = plan_of(name, merged)
        destination = self._backends.named(merged.get("backend") or self._route(plan))
        for option in merged.keys() & NEEDS.keys():
            destination.require(NEEDS[option], f"{option}=")
        destination.check_queue(plan.queue)
        names = target.positional if target else ()
        return Order(plan, destination, target, merged.get("connection"), names, declared.get(name))

    def _target(self, task: object, name: str) -> Target | None:
        if isinstance(task, Task):
            if "<locals>" in name and declared[name] is not task.target:
                raise TaskNotFound(
                    f"{name} has been defined again since, and a worker would run the later one. "
                    "Define tasks at the top level of a module."
                )
            return task.target
        target = self._registry.peek(name)
        return Target(name, task, {}) if target is None and callable(task) else target

    def _route(self, plan: Plan) -> str:
        for route in self._config.routes:
            if route.matches(plan.task, plan.queue):
                return route.backend
        if self._config.default is None:
            raise ConfigError(
                f"No route matches task {plan.task!r} on queue {plan.queue!r}. "
                "Add one, or a default backend: 'defaults': {'task': NAME}."
            )
        return self._config.default


def _is_ambiguous(value: object) -> bool:
    """When the clocks go back, two moments an hour apart compare equal, and would share a key."""
    if not isinstance(value, datetime):
        return False
    return value.replace(fold=0).utcoffset() != value.replace(fold=1).utcoffset()
