from django.dispatch import receiver
from django_q.signals import post_execute, post_spawn, pre_enqueue, pre_execute

from library.tasks import log


@receiver(post_spawn)
def spawned(sender, proc_name, **kwargs):
    log("spawn", bool(proc_name))


@receiver(pre_enqueue)
def enqueued(sender, task, **kwargs):
    if task["name"] == "traced":
        task["request_id"] = "r-1"


@receiver(pre_execute)
def starting(sender, func, task, **kwargs):
    if "request_id" in task:
        log("pre_execute", func.__name__, task["request_id"], task["args"])


@receiver(post_execute)
def finished(sender, task, **kwargs):
    if "request_id" in task:
        log("post_execute", task["name"], task["success"], task["result"])
