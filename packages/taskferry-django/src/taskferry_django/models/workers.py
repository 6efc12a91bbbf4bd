"""Workers."""

from django.db import models

from taskferry_django.models import fields


class Worker(models.Model):
    """A worker, as of its last heartbeat. `memory` is in bytes."""

    id = models.CharField(max_length=255, primary_key=True)
    host = models.CharField(max_length=255)
    pid = models.IntegerField()
    queues = models.TextField(null=True)
    slots = models.IntegerField()
    running = fields.DerivedNumber(
        "SELECT count(*) FROM taskferry_jobs WHERE state = 'running' AND worker = {t}.id"
    )
    memory = models.BigIntegerField(null=True)
    started = fields.Moment("{t}.started_at")
    heartbeat = fields.Moment("{t}.heartbeat_at")
    lease_end = fields.Moment("{t}.lease_until")

    hidden = fields.Hidden()
    objects = fields.StoreManager()

    class Meta:
        managed = False
        db_table = "taskferry_workers"
        default_permissions = ("view",)
        ordering = ("id",)

    def __str__(self) -> str:
        return str(self.id)
