"""A worker module for the `dramatiq` command, configured through the environment."""

import json
import os

import dramatiq
from taskferry import Taskferry
from taskferry_dramatiq import build_dispatch_actor
from taskferry_dramatiq.brokers import broker_from_url

# Imported now, so that a time limit does not count it.
import tests.dramatiq.tasks  # noqa: F401

settings = json.loads(os.environ["DISPATCH_SETTINGS"])
dramatiq.set_broker(broker_from_url(settings["url"]))
runtime = Taskferry.from_mapping(settings["mapping"])
execute = build_dispatch_actor(runtime=runtime, **settings["actor"])
