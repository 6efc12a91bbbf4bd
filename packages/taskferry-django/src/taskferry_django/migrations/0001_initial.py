"""The store's tables, and the unmanaged models over them."""

from typing import Any

import django.db.models.manager
import django.utils.timezone
from django.db import migrations, models

import taskferry_django.finished
import taskferry_django.models.fields
from taskferry_django.database import tables


def create_tables(apps: Any, editor: Any) -> None:
    tables.create(editor.connection.alias)


def drop_tables(apps: Any, editor: Any) -> None:
    tables.drop(editor.connection.alias)


class Migration(migrations.Migration):
    initial = True

    operations = (
        migrations.RunPython(create_tables, drop_tables),
        migrations.CreateModel(
            name="StoredJob",
            fields=[
                ("id", taskferry_django.models.fields.JobId(primary_key=True, serialize=False)),
                ("name", taskferry_django.models.fields.JobName(max_length=500)),
                (
                    "func",
                    taskferry_django.models.fields.DerivedText(
                        max_length=500, verbose_name="function"
                    ),
                ),
                ("hook", taskferry_django.models.fields.DerivedText(max_length=500, null=True)),
                ("group", models.CharField(db_column="group_name", max_length=255, null=True)),
                (
                    "cluster",
                    models.CharField(db_column="queue", max_length=255, verbose_name="queue"),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("scheduled", "Scheduled"),
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("expired", "Expired"),
                            ("skipped", "Skipped"),
                        ],
                        max_length=16,
                    ),
                ),
                ("success", taskferry_django.models.fields.DerivedFlag()),
                ("error", taskferry_django.models.fields.DerivedText(max_length=500, null=True)),
                ("priority", models.IntegerField()),
                (
                    "attempt_count",
                    models.IntegerField(db_column="attempt", verbose_name="attempts"),
                ),
                ("worker", models.CharField(max_length=255, null=True)),
                ("schedule", models.CharField(max_length=255, null=True)),
                ("created", taskferry_django.models.fields.Moment()),
                ("due", taskferry_django.models.fields.Moment()),
                ("started", taskferry_django.models.fields.Moment()),
                ("stopped", taskferry_django.models.fields.Moment(null=True)),
            ],
            options={
                "db_table": "taskferry_jobs",
                "ordering": ("-id",),
                "managed": False,
                "default_permissions": (),
            },
            bases=(taskferry_django.finished.TaskMethods, models.Model),
            managers=[
                ("hidden", django.db.models.manager.Manager()),
            ],
        ),
        migrations.CreateModel(
            name="StoredSchedule",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("name", models.CharField(blank=True, max_length=255, null=True, unique=True)),
                (
                    "func",
                    taskferry_django.models.fields.DerivedText(
                        help_text="Such as shop.tasks.send_report",
                        max_length=500,
                        verbose_name="function",
                    ),
                ),
                (
                    "hook",
                    taskferry_django.models.fields.DerivedText(
                        blank=True,
                        help_text="A function to call with each finished task",
                        max_length=500,
                        null=True,
                    ),
                ),
                (
                    "schedule_type",
                    taskferry_django.models.fields.DerivedText(
                        blank=True,
                        choices=[
                            ("O", "Once"),
                            ("I", "Minutes"),
                            ("H", "Hourly"),
                            ("D", "Daily"),
                            ("W", "Weekly"),
                            ("BW", "Biweekly"),
                            ("M", "Monthly"),
                            ("BM", "Bimonthly"),
                            ("Q", "Quarterly"),
                            ("Y", "Yearly"),
                            ("C", "Cron"),
                        ],
                        default="O",
                        max_length=500,
                    ),
                ),
                (
                    "minutes",
                    taskferry_django.models.fields.DerivedNumber(
                        blank=True, help_text="For the Minutes type", null=True
                    ),
                ),
                (
                    "cron",
                    models.CharField(
                        blank=True,
                        help_text="For the Cron type, such as 15 7 * * MON",
                        max_length=255,
                        null=True,
                    ),
                ),
                (
                    "repeats",
                    taskferry_django.models.fields.DerivedNumber(
                        default=-1, help_text="Runs left, or -1 for no end"
                    ),
                ),
                (
                    "next_run",
                    taskferry_django.models.fields.Moment(
                        blank=True, default=django.utils.timezone.now, null=True
                    ),
                ),
                (
                    "cluster",
                    models.CharField(
                        blank=True,
                        db_column="queue",
                        max_length=255,
                        null=True,
                        verbose_name="queue",
                    ),
                ),
                ("paused", taskferry_django.models.fields.DerivedFlag(default=False)),
                ("paused_reason", models.TextField(editable=False, null=True)),
                ("remaining", models.IntegerField(editable=False, null=True)),
                (
                    "task",
                    taskferry_django.models.fields.DerivedText(
                        editable=False, max_length=500, null=True
                    ),
                ),
                (
                    "last_state",
                    taskferry_django.models.fields.DerivedText(
                        editable=False, max_length=500, null=True
                    ),
                ),
            ],
            options={
                "db_table": "taskferry_schedules",
                "ordering": ("name",),
                "managed": False,
                "default_permissions": (),
            },
            managers=[
                ("hidden", django.db.models.manager.Manager()),
            ],
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("id", models.CharField(max_length=255, primary_key=True, serialize=False)),
                ("host", models.CharField(max_length=255)),
                ("pid", models.IntegerField()),
                ("queues", models.TextField(null=True)),
                ("slots", models.IntegerField()),
                ("running", taskferry_django.models.fields.DerivedNumber()),
                ("memory", models.BigIntegerField(null=True)),
                ("started", taskferry_django.models.fields.Moment()),
                ("heartbeat", taskferry_django.models.fields.Moment()),
                ("lease_end", taskferry_django.models.fields.Moment()),
            ],
            options={
                "db_table": "taskferry_workers",
                "ordering": ("id",),
                "managed": False,
                "default_permissions": ("view",),
            },
            managers=[
                ("hidden", django.db.models.manager.Manager()),
            ],
        ),
        migrations.CreateModel(
            name="Queued",
            fields=[],
            options={
                "verbose_name": "queued task",
                "proxy": True,
                "default_permissions": ("view", "cancel"),
                "indexes": [],
                "constraints": [],
            },
            bases=("taskferry_django.storedjob",),
        ),
        migrations.CreateModel(
            name="Running",
            fields=[],
            options={
                "verbose_name": "running task",
                "proxy": True,
                "default_permissions": ("view", "cancel"),
                "indexes": [],
                "constraints": [],
            },
            bases=("taskferry_django.storedjob",),
        ),
        migrations.CreateModel(
            name="Task",
            fields=[],
            options={
                "proxy": True,
                "default_permissions": (),
                "indexes": [],
                "constraints": [],
            },
            bases=("taskferry_django.storedjob",),
        ),
        migrations.CreateModel(
            name="Schedule",
            fields=[],
            options={
                "verbose_name": "scheduled task",
                "proxy": True,
                "default_permissions": ("add", "change", "delete", "view", "run"),
                "indexes": [],
                "constraints": [],
            },
            bases=("taskferry_django.storedschedule",),
        ),
        migrations.CreateModel(
            name="Failure",
            fields=[],
            options={
                "verbose_name": "failed task",
                "proxy": True,
                "default_permissions": ("view", "delete", "retry"),
                "indexes": [],
                "constraints": [],
            },
            bases=("taskferry_django.task",),
        ),
        migrations.CreateModel(
            name="Success",
            fields=[],
            options={
                "verbose_name": "successful task",
                "proxy": True,
                "default_permissions": ("view", "delete"),
                "indexes": [],
                "constraints": [],
            },
            bases=("taskferry_django.task",),
        ),
    )
