"""An application on an engine without a store. It prints as it loads and exits."""

import atexit
import os

from dramatiq.brokers.stub import StubBroker
from taskferry import Taskferry
from taskferry_dramatiq import build_dispatch_actor

from tests.mcp import app  # noqa: F401

print("loading")
os.write(1, b"loading, below Python\n")
atexit.register(print, "leaving")

runtime = Taskferry.from_mapping(
    {"backends": {"dq": {"factory": "dramatiq", "actor": f"{__name__}:actor"}}}
)
actor = build_dispatch_actor(runtime=runtime, broker=StubBroker())
