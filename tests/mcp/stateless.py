"""An application on an engine without a store."""

from dramatiq.brokers.stub import StubBroker
from taskferry import Taskferry
from taskferry_dramatiq import build_dispatch_actor

BACKEND = {"factory": "dramatiq", "actor": f"{__name__}:actor"}

runtime = Taskferry.from_mapping({"backends": {"dq": BACKEND}})
actor = build_dispatch_actor(runtime=runtime, broker=StubBroker())
