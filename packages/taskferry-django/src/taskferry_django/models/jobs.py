"""Jobs, by state."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar, NoReturn

from django.db import connections, models
from django.db.models.expressions import RawSQL
from taskferry import Job, State, TaskferryError
from taskferry.model.state import FINISHED, UNFINISHED
from taskferry.store.schema import AT_REST, among

from taskferry_django import results
from taskferry_django.conf import current, setting
from taskferry_django.finished import TaskMethods, outcome
from taskferry_django.models import fields

_LATEST_ERROR = """SELECT substr(error_type || ': ' || error_message, 1, 200)
    FROM taskferry_attempts WHERE job_id = {t}.id AND number = {t}.attempt"""
_WITH_IDS = {
    "sqlite": ("id IN (SELECT value FROM json_each(%s))", "[%s]"),
    "postgresql": ("id = ANY(CAST(%s AS bigint[]))", "{%s}"),
}


class _Jobs(models.QuerySet[Any]):
    def delete(self) -> tuple[int, dict[str, int]]:
        """Cancel the jobs that have not finished, and delete all that nothing still needs."""
        ids, jobs = list(self.values_list("id", flat=True)), current().jobs
        jobs.cancel(ids)
        count = jobs.clear(ids)
        return count, {self.model._meta.label: count}

    def update(self, **changes: Any) -> int:
        for name in changes.keys() - {"group", "cluster", "priority"}:
            raise TaskferryError(
                f"A job's {name} cannot be updated, only its group, cluster and priority. "
                "To change its state, use runtime.jobs.cancel() or runtime.jobs.requeue()."
            )
        return super().update(**changes)

    def with_ids(self, chosen: Iterable[str]) -> "_Jobs":
        """Like `id__in`, which is slow for thousands of ids."""
        numbers = ",".join(str(int(id, 16)) for id in chosen)
        sql, value = _WITH_IDS[connections[self.db].vendor]
        return self.filter(RawSQL(sql, [value % numbers], models.BooleanField()))


class _InStates(fields.StoreManager):
    queryset_class = _Jobs

    def get_queryset(self) -> models.QuerySet[Any]:
        # Spelled as the partial indexes are, so that planners can use them. Within an OR, SQLite
        # also wants a bound on an index's first column.
        active = self.model.states & {State.QUEUED, State.RUNNING}
        clauses = [f"(state = '{state}' AND queue >= '')" for state in sorted(active)]
        if resting := self.model.states - active:
            clauses.append(f"(state IN {_listed(resting)} AND {AT_REST})")
        return self._where(" OR ".join(clauses))

    def by_scanning(self) -> models.QuerySet[Any]:
        """The same jobs, found in order of id. That is the faster way to a page of very many."""
        return self._where(among(self.model.states))

    def _where(self, sql: str) -> models.QuerySet[Any]:
        return super().get_queryset().filter(RawSQL(sql, (), models.BooleanField()))


def _listed(states: frozenset[State]) -> str:
    return "({})".format(", ".join(f"'{state}'" for state in sorted(states)))


class StoredJob(TaskMethods, models.Model):
    """Any job. Its arguments and result are not fields, and are read only when asked for."""

    id = fields.JobId(primary_key=True)
    name = fields.JobName()
    func = fields.DerivedText(fields.FUNC, verbose_name="function")
    hook = fields.DerivedText(fields.HOOK, null=True)
    group = models.CharField(max_length=255, null=True, db_column="group_name")
    cluster = models.CharField("queue", max_length=255, db_column="queue")
    state = models.CharField(max_length=16, choices=[(s.value, s.value.title()) for s in State])
    success = fields.DerivedFlag("{t}.state = 'succeeded'")
    error = fields.DerivedText(_LATEST_ERROR, null=True)
    priority = models.IntegerField()
    attempt_count = models.IntegerField("attempts", db_column="attempt")
    worker = models.CharField(max_length=255, null=True)
    schedule = models.CharField(max_length=255, null=True)
    created = fields.Moment("{t}.created_at")
    due = fields.Moment("coalesce({t}.run_at, {t}.created_at)")
    started = fields.Moment("coalesce({t}.started_at, {t}.created_at)")
    stopped = fields.Moment("{t}.finished_at", null=True)

    hidden = fields.Hidden()
    states: ClassVar[frozenset[State]]
    objects: ClassVar[_InStates]

    class Meta:
        managed = False
        db_table = "taskferry_jobs"
        default_permissions = ()
        ordering = ("-id",)

    def __str__(self) -> str:
        return str(self.name)

    @cached_property
    def job(self) -> Job:
        """The native snapshot, with attempts and progress."""
        return current().get(self.id).info()

    @property
    def args(self) -> tuple[Any, ...]:
        return self.job.args

    @property
    def kwargs(self) -> dict[str, Any]:
        return self.job.kwargs

    @cached_property
    def result(self) -> Any:
        """The return value, the text of the error, or None until the job has finished."""
        return outcome(self.job)

    def refresh_from_db(self, using: Any = None, *args: Any, **kwargs: Any) -> None:
        for name in ("job", "result"):
            vars(self).pop(name, None)
        super().refresh_from_db(using or setting().database, *args, **kwargs)

    def save(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TaskferryError(
            "A job cannot be saved. Queue one with async_task(), and change one with "
            "runtime.jobs.cancel() or runtime.jobs.requeue()."
        )

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        return type(self).objects.filter(id=self.id).delete()


def state_of(id: str) -> str | None:
    """The state of the job with this id, if there is one."""
    jobs = StoredJob._base_manager.using(setting().database)
    return jobs.filter(id=id).values_list("state", flat=True).first()


class Task(StoredJob):
    """A job that has finished, in whatever way."""

    states = FINISHED
    objects = _InStates()

    get_task = staticmethod(results.fetch)
    get_result = staticmethod(results.result)
    get_task_group = staticmethod(results.fetch_group)
    get_result_group = staticmethod(results.result_group)
    get_group_count = staticmethod(results.count_group)
    delete_group = staticmethod(results.delete_group)

    class Meta:
        proxy = True
        default_permissions = ()


class Success(Task):
    states = frozenset({State.SUCCEEDED})
    objects = _InStates()

    class Meta:
        proxy = True
        verbose_name = "successful task"
        default_permissions = ("view", "delete")


class Failure(Task):
    """A job that failed, or was cancelled, expired or skipped."""

    states = FINISHED - Success.states
    objects = _InStates()

    class Meta:
        proxy = True
        verbose_name = "failed task"
        default_permissions = ("view", "delete", "retry")


class Running(StoredJob):
    states = frozenset({State.RUNNING})
    objects = _InStates()

    class Meta:
        proxy = True
        verbose_name = "running task"
        default_permissions = ("view", "cancel")


class Queued(StoredJob):
    """A job that waits for a worker, for its time or for its parents."""

    states = UNFINISHED - Running.states
    objects = _InStates()

    class Meta:
        proxy = True
        verbose_name = "queued task"
        default_permissions = ("view", "cancel")
