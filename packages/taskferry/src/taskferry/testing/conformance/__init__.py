"""The pytest suite that every backend passes.

It proves each capability that the backend lists by watching real runs, and that each other one is
refused. Subclass `Conformance` and give it a class-scoped `deployment` fixture.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from taskferry.testing.conformance.harness import Deployment
    from taskferry.testing.conformance.suite import Conformance

__all__ = ["QUEUES", "TASKS", "Conformance", "Deployment"]

TASKS = f"{__name__}.tasks"
QUEUES = ("default", "other")


def __getattr__(name: str) -> object:
    # Workers import this package for its tasks, and should not have to load pytest.
    if name not in __all__:
        raise AttributeError(name)
    import pytest

    pytest.register_assert_rewrite(f"{__name__}.suite")
    from taskferry.testing.conformance import suite

    return getattr(suite, name)
