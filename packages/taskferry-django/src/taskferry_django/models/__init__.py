"""Models over the store's tables. They read with the ORM, and write through the runtime."""

from taskferry_django.models.jobs import Failure, Queued, Running, Success, Task
from taskferry_django.models.schedules import Schedule
from taskferry_django.models.workers import Worker

__all__ = ["Failure", "Queued", "Running", "Schedule", "Success", "Task", "Worker"]
