"""The pytest suite that every backend passes.

It proves each capability that the backend lists by watching real runs, and that each other one is
refused. Subclass `Conformance` and give it a class-scoped `deployment` fixture.
"""

import pytest

pytest.register_assert_rewrite(f"{__name__}.suite", f"{__name__}.harness")

from taskferry.testing.conformance.harness import QUEUES, TASKS, Deployment  # noqa: E402
from taskferry.testing.conformance.suite import Conformance  # noqa: E402

__all__ = ["QUEUES", "TASKS", "Conformance", "Deployment"]
