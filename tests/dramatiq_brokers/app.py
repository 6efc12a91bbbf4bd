"""The worker module for tests that kill a worker process."""

import os
import threading

import dramatiq
from taskferry_dramatiq.brokers import broker_from_url

dramatiq.set_broker(broker_from_url(os.environ["BROKER_URL"]))


@dramatiq.actor(queue_name=os.environ["QUEUE"])
def job(path):
    with open(path, "a") as starts:
        print(os.getpid(), file=starts)
    threading.Event().wait()
