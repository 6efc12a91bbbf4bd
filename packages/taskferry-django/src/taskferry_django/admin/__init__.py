"""The admin pages."""

from django.contrib import admin

from taskferry_django import models
from taskferry_django.admin.jobs import FailureAdmin, QueuedAdmin, RunningAdmin, SuccessAdmin
from taskferry_django.admin.schedules import ScheduleAdmin
from taskferry_django.admin.workers import WorkerAdmin

admin.site.register(models.Queued, QueuedAdmin)
admin.site.register(models.Running, RunningAdmin)
admin.site.register(models.Success, SuccessAdmin)
admin.site.register(models.Failure, FailureAdmin)
admin.site.register(models.Schedule, ScheduleAdmin)
admin.site.register(models.Worker, WorkerAdmin)
