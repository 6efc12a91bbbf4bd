"""The signals of django-q2. Each `task` is a dict, as it is there."""

from django.dispatch import Signal

# Receivers that filter on the sender keep working.
SENDER = "django_q"

# With `task`, in the process that calls `async_task`.
pre_enqueue = Signal()
# With `func` and `task`, in the worker, before and after each attempt.
pre_execute = Signal()
post_execute = Signal()
post_execute_in_worker = post_execute
# With `proc_name`, once in each process that runs jobs.
post_spawn = Signal()
