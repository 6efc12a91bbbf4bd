"""django-q2's `Schedule`, over the core's schedules."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, ClassVar, Self

from django.core.exceptions import ValidationError
from django.db import IntegrityError, models, transaction
from taskferry import TaskferryError

from taskferry_django.conf import current, setting
from taskferry_django.models import fields, scheduling
from taskferry_django.models.jobs import Task
from taskferry_django.models.scheduling import INTERVALS

_SECONDS = "CASE WHEN {t}.every LIKE '%%s' THEN CAST(rtrim({t}.every, 's') AS numeric) END"
_MINUTES = f"CASE WHEN ({_SECONDS}) / 60.0 = round(({_SECONDS}) / 60.0) THEN ({_SECONDS}) / 60 END"
_TYPE = f"""CASE WHEN {{t}}.cron IS NOT NULL THEN 'C' WHEN {{t}}.every IS NULL THEN 'O'
    {" ".join(f"WHEN {{t}}.every = '{every}' THEN '{kind}'" for kind, every in INTERVALS.items())}
    WHEN ({_MINUTES}) IS NOT NULL THEN 'I' ELSE '' END"""

TYPES = (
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
)


class StoredSchedule(models.Model):
    """The table. A rule that none of django-q2's types can express has a blank `schedule_type`."""

    id = models.BigAutoField(primary_key=True)
    name = models.CharField(max_length=255, blank=True, null=True, unique=True)
    func = fields.DerivedText(
        fields.FUNC, verbose_name="function", help_text="Such as shop.tasks.send_report"
    )
    hook = fields.DerivedText(
        fields.HOOK, blank=True, null=True, help_text="A function to call with each finished task"
    )
    schedule_type = fields.DerivedText(_TYPE, choices=TYPES, default="O", blank=True)
    minutes = fields.DerivedNumber(
        f"CAST({_MINUTES} AS bigint)", blank=True, null=True, help_text="For the Minutes type"
    )
    cron = models.CharField(
        max_length=255, blank=True, null=True, help_text="For the Cron type, such as 15 7 * * MON"
    )
    repeats = fields.DerivedNumber(
        "coalesce({t}.remaining, -1)", default=-1, help_text="Runs left, or -1 for no end"
    )
    next_run = fields.Moment("{t}.next_run_at", default=scheduling.present, blank=True, null=True)
    cluster = models.CharField("queue", max_length=255, blank=True, null=True, db_column="queue")
    paused = fields.DerivedFlag("{t}.paused <> 0", default=False)
    paused_reason = models.TextField(null=True, editable=False)
    remaining = models.IntegerField(null=True, editable=False)
    task = fields.DerivedText(fields.hex_id("last_job"), null=True, editable=False)
    last_state = fields.DerivedText(
        "SELECT state FROM taskferry_jobs WHERE id = {t}.last_job", null=True, editable=False
    )

    hidden = fields.Hidden()

    class Meta:
        managed = False
        db_table = "taskferry_schedules"
        default_permissions = ()
        ordering = ("name",)

    def __str__(self) -> str:
        return str(self.name or self.func)


class _Schedules(models.QuerySet[Any]):
    """Each row is signed, so these too must go through `save`."""

    def filter(self, *args: Any, **lookups: Any) -> Self:
        if (lookups.get("schedule_type"), lookups.get("minutes")) == ("I", 60):
            # The store has one spelling for both.
            lookups["schedule_type"] = "H"
        sealed = {part: lookups.pop(part) for part in scheduling.SEALED if part in lookups}
        found = super().filter(*args, **lookups)
        if sealed:
            # SQL cannot see into the signed call.
            ids = [each.id for each in found.all() if scheduling.matches(each, sealed)]
            return found.filter(id__in=ids)
        return found

    def update(self, **changes: Any) -> int:
        for name in changes.keys() - set(scheduling.SEALED):
            self.model._meta.get_field(name)
        # F() and bulk_update() give expressions, which only the database can work out.
        computed = {f"new_{k}": v for k, v in changes.items() if hasattr(v, "resolve_expression")}
        with transaction.atomic(self.db):
            found = list(self.select_for_update().annotate(**computed))
            for each in found:
                for name, value in changes.items():
                    setattr(each, name, getattr(each, f"new_{name}", value))
                each.save()
        return len(found)

    def bulk_create(self, objs: Iterable[Any], *args: Any, **kwargs: Any) -> list[Any]:
        made = list(objs)
        with transaction.atomic(self.db):
            for each in made:
                each.save()
        return made


class _Manager(fields.StoreManager):
    queryset_class = _Schedules


def _sealed(name: str) -> Any:
    """A part of the signed call: text when read, and text or values when set."""

    def read(schedule: "Schedule") -> str | None:
        value = (
            schedule.edits[name] if name in schedule.edits else scheduling.stored(schedule, name)
        )
        return value if isinstance(value, str) else repr(value) if value else None

    def write(schedule: "Schedule", value: object) -> None:
        schedule.edits = schedule.edits | {name: value}

    return property(read, write)


class Schedule(StoredSchedule):
    """Saving applies only what has been changed, so an old instance cannot repeat a run."""

    ONCE, MINUTES, HOURLY, DAILY, WEEKLY, BIWEEKLY = "O", "I", "H", "D", "W", "BW"
    MONTHLY, BIMONTHLY, QUARTERLY, YEARLY, CRON = "M", "BM", "Q", "Y", "C"
    TYPE = TYPES

    args = _sealed("args")
    kwargs = _sealed("kwargs")
    intended_date_kwarg = _sealed("intended_date_kwarg")

    objects: ClassVar[_Manager] = _Manager()

    class Meta:
        proxy = True
        verbose_name = "scheduled task"
        default_permissions = ("add", "change", "delete", "view", "run")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.edits: dict[str, Any] = {}
        self.as_read: dict[str, Any] = {}
        super().__init__(*args, **kwargs)

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "schedule_type":
            self.type_chosen = True

    @classmethod
    def from_db(cls, *args: Any, **kwargs: Any) -> Self:
        found = super().from_db(*args, **kwargs)
        found.as_read, found.type_chosen = dict(vars(found)), False
        return found

    def refresh_from_db(
        self, using: Any = None, fields: Any = None, from_queryset: Any = None
    ) -> None:
        super().refresh_from_db(using or setting().database, fields, from_queryset)
        self.as_read |= {k: v for k, v in vars(self).items() if fields is None or k in fields}
        if fields is None:
            self.edits, self.type_chosen = {}, False

    def save(self, *args: Any, update_fields: Iterable[str] | None = None, **kwargs: Any) -> None:
        if update_fields is not None:
            self._save_only(set(update_fields))
            return
        with transaction.atomic(setting().database):
            self.id = scheduling.write(self)
            self.refresh_from_db()
        self._state.adding = False

    def _save_only(self, names: set[str]) -> None:
        columns = names.difference(scheduling.SEALED)
        changes = {name: self.edits[name] for name in names & self.edits.keys()}
        changes |= {name: getattr(self, name) for name in columns}
        type(self).objects.filter(id=self.id).update(**changes)
        self.edits = {name: edit for name, edit in self.edits.items() if name not in names}
        self.refresh_from_db(fields=columns)

    def delete(self, using: Any = None, keep_parents: bool = False) -> tuple[int, dict[str, int]]:
        # The instance outlives its row, and may be read or saved again.
        with suppress(TaskferryError):
            self.edits = {p: scheduling.stored(self, p) for p in scheduling.SEALED} | self.edits
        self.as_read = {}
        return super().delete(using or setting().database, keep_parents)

    def clean(self) -> None:
        """Try the save, and take it back: the core knows best what it accepts."""
        if self.func:
            try:
                with transaction.atomic(alias := setting().database):
                    scheduling.write(self)
                    transaction.set_rollback(True, alias)
            except (TaskferryError, IntegrityError) as error:
                raise ValidationError("%(error)s", params={"error": error}) from None

    def validate_unique(self, exclude: Any = None) -> None:
        """`clean` has checked the name."""

    def last_run(self) -> Task | None:
        """The latest job, once it has finished."""
        found: Task | None = Task.objects.filter(id=self.task).first() if self.task else None
        return found

    def success(self) -> bool | None:
        return bool(task.success) if (task := self.last_run()) else None

    def run_now(self) -> str:
        """Queue one extra job, and return its id."""
        return current().schedules.run_now(str(self.name)).id
