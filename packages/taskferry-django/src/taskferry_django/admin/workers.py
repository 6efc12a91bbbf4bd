"""Workers."""

import json

from django.contrib import admin
from django.template.defaultfilters import filesizeformat
from django.utils import timezone

from taskferry_django.admin.base import StoreAdmin, time_column
from taskferry_django.models import Worker


class WorkerAdmin(StoreAdmin):
    list_display = (
        "id",
        "alive",
        "served",
        "slots",
        "running",
        "memory_used",
        time_column("started"),
        time_column("heartbeat"),
    )
    list_display_links = None
    search_fields = ("id",)

    @admin.display(boolean=True)
    def alive(self, worker: Worker) -> bool:
        return bool(worker.lease_end >= timezone.now())

    @admin.display(description="queues")
    def served(self, worker: Worker) -> str:
        return ", ".join(json.loads(worker.queues)) if worker.queues else "all"

    @admin.display(description="memory", ordering="memory")
    def memory_used(self, worker: Worker) -> str:
        return str(filesizeformat(worker.memory)) if worker.memory else "-"
