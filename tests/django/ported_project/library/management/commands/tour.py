import time
from datetime import UTC, datetime

from django.core.management.base import BaseCommand
from django_q.models import Failure, Schedule, Success
from django_q.tasks import (
    AsyncTask,
    Chain,
    async_iter,
    async_task,
    count_group,
    delete_group,
    fetch,
    result,
    result_group,
    schedule,
)
from library import tasks
from library.models import Book, Event

WAIT = 90_000


def events(kind):
    """Wait for events of this kind, and take them."""
    while not (found := list(Event.objects.filter(kind=kind))):
        time.sleep(0.05)
    Event.objects.filter(id__in=[event.id for event in found]).delete()
    return sorted({event.text for event in found})


class Command(BaseCommand):
    help = "Use the queue in many ways while qcluster runs, and print what happens."

    def handle(self, **options):
        book = Book.objects.create(title="Emma")
        print("model:", result(async_task(tasks.shout, book), WAIT), events("spawn"))
        print("sync:", result(async_task("library.tasks.fine", 1, sync=True)))

        async_task("library.tasks.fine", 3, rate=5, hook="library.tasks.report", task_name="good")
        print("hook:", events("hook"), result("good", WAIT))
        q_options = {"hook": "library.tasks.report", "task_name": "bad", "group": "errors"}
        bad = async_task("library.tasks.fine", -1, q_options=q_options)
        print("failure:", events("hook"), fetch(bad, WAIT).success)
        print("failures:", [task.name for task in Failure.objects.filter(group="errors")])

        async_task(tasks.fine, 4, task_name="traced")
        print("signals:", events("pre_execute"), events("post_execute"))

        for days in range(3):
            async_task(tasks.fine, days, group="fines")
        print("group:", sorted(result_group("fines", wait=WAIT, count=3)), count_group("fines"))
        print("rows:", Success.objects.filter(group="fines").count(), delete_group("fines"))

        print("iter:", sorted(result(async_iter("library.tasks.fine", [1, (2, 10)]), WAIT)))
        chain = Chain()
        chain.append("library.tasks.fine", 1)
        chain.append("library.tasks.fine", 2, rate=3)
        chain.run()
        print("chain:", sorted(chain.result(wait=WAIT)), chain.current())
        single = AsyncTask("library.tasks.fine", 7, group="single")
        single.run()
        print("AsyncTask:", single.result(wait=WAIT), list(single.result_group()))

        schedule(
            "library.tasks.remind",
            "Ann",
            name="reminder",
            schedule_type=Schedule.ONCE,
            repeats=1,
            next_run=datetime(2020, 1, 1, tzinfo=UTC),
            intended_date_kwarg="due",
        )
        print("schedule:", events("reminder"))
        Schedule.objects.create(func="library.tasks.fine", args="21", name="once", repeats=1)
        print("create:", list(result_group("once", wait=WAIT, count=1)))
        print("repeats:", list(Schedule.objects.order_by("name").values_list("name", "repeats")))
