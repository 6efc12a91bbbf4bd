"""A shop an hour into its day, with something to show on every page."""

import math
import random
import time
from contextlib import contextmanager
from threading import Event, Thread
from types import SimpleNamespace

from taskferry import Retry, State, Workflow, current_job, task

from tests.support.waiting import until

closing = Event()


@task(queue="email")
def send_receipt(order):
    return {"order": order, "delivered": True}


@task(queue="billing", max_attempts=2, retry=Retry(delay=0))
def charge_card(order, cents=4200):
    if order % 37 == 0:
        raise TimeoutError("The payment gateway did not answer within 30 s")
    if order % 101 == 0:
        raise ValueError(f"The card for order {order} has expired")
    return f"ch_{order}"


@task(queue="media")
def resize_photo(photo):
    return [f"{photo}-{width}.webp" for width in (320, 1280)]


@task(queue="media")
def encode_video(name, frame):
    current_job().progress(frame, 5400, "1080p")
    closing.wait()


@task(queue="reports")
def extract(source):
    return source


@task(queue="reports", max_attempts=1)
def summarise(region, *_):
    if region == "apac":
        raise KeyError("currency")
    return region


@task(queue="reports")
def publish(*_):
    pass


@task(queue="search")
def reindex(product):
    pass


def _report(runtime, name, regions):
    flow = Workflow(name)
    sources = [flow.add_task(extract, each, label=f"extract {each}") for each in ("orders", "ads")]
    parts = [flow.add_task(summarise, each, *sources, label=f"sum {each}") for each in regions]
    flow.add_task(publish, *parts, sources[0])
    return flow.submit_all(runtime)


def _spread_over_the_hour(db):
    dice, now, rows = random.Random(7), time.time(), []
    plain = "SELECT id FROM taskferry_jobs WHERE finished_at > 0 AND queue <> 'reports' ORDER BY id"
    for (id,) in db.rows(plain):
        age = dice.choice([dice.uniform(0, 3600)] * 2 + [abs(dice.gauss(1100, 420))])
        wait = dice.uniform(0.02, 0.3) * (1 + 5 * math.exp(-(((age - 1100) / 350) ** 2)))
        started = now - age - dice.uniform(0.05, 0.9)
        rows.append((started - wait, started, now - age, id))
    db.update(
        """UPDATE taskferry_jobs SET run_at = NULL, created_at = ?, started_at = ?, finished_at = ?
        WHERE id = ?""",
        (float, float, float, int),
        rows,
    )


@contextmanager
def open_shop(runtime, orders=120):
    """Fill the store, and keep a worker busy. Yields the ids of some jobs and of a workflow."""
    runtime.tasks.map(send_receipt, range(orders * 2))
    runtime.tasks.map(resize_photo, range(orders // 2))
    charges = runtime.tasks.map(charge_card, range(1, orders))
    _report(runtime, "weekly-report", ["emea", "amer"])
    report = _report(runtime, "nightly-report", ["emea", "amer", "apac"])
    runtime.worker().run(burst=True)
    runtime.backends.stored[0].store.write(_spread_over_the_hour)

    runtime.schedules.set("nightly-export", extract, "orders", cron="30 2 * * *")
    runtime.schedules.set("refresh-search", reindex, 0, every="6h")
    runtime.schedules.pause("refresh-search")
    runtime.tasks.map(reindex, range(orders // 10))
    runtime.jobs.pause("search")
    for order in range(4):
        send_receipt.using(delay="2h", label="review reminder").submit(runtime, order)
    videos = [encode_video.submit(runtime, f"unboxing-{n}.mov", n * 1700) for n in (1, 2)]

    closing.clear()
    worker = runtime.worker(threads=4)
    thread = Thread(target=worker.run)
    thread.start()
    try:
        until(lambda: all(video.info().progress for video in videos))
        assert charges[36].status() is State.FAILED
        yield SimpleNamespace(
            running=videos[0].id, failed=charges[36].id, done=charges[0].id, workflow=report.id
        )
    finally:
        closing.set()
        worker.stop()
        thread.join()
