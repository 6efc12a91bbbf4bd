"""The four lists of jobs, and the page of one."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin, messages
from django.http import HttpRequest
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from taskferry import Attempt, TaskferryError

from taskferry_django.admin.base import preformatted, time_column, to_the_second
from taskferry_django.admin.listing import JobList, QueueFilter, Reach, StateFilter
from taskferry_django.conf import current
from taskferry_django.models import Failure, Queued, Running, Success
from taskferry_django.models.jobs import StoredJob, state_of

_MOST_LOGGED = 100


def job_url(id: str, state: str) -> str:
    """The page of a job in this state."""
    (model,) = (m for m in (Queued, Running, Success, Failure) if state in m.states)
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_change", args=[id])


class JobAdmin(JobList):
    fieldsets = (
        (None, {"fields": ("id", "name", "func", "arguments", "state", "status", "result_text")}),
        ("Attempts", {"fields": ("attempt_count", "history")}),
        (
            "Details",
            {"fields": ("cluster", "priority", "group", "hook", "schedule", "created", "stopped")},
        ),
    )

    def has_retry_permission(self, request: HttpRequest) -> bool:
        return self.may(request, "retry")

    def has_cancel_permission(self, request: HttpRequest) -> bool:
        return self.may(request, "cancel")

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> Any:
        # The job may have moved on since the list was drawn.
        state = state_of(object_id)
        if state and state not in self.model.states and self.has_view_permission(request):
            return redirect(job_url(object_id, state))
        return super().change_view(request, object_id, *args, **kwargs)

    @admin.action(description="Retry selected %(verbose_name_plural)s", permissions=["retry"])
    def retry(self, request: HttpRequest, queryset: Any) -> None:
        self._act(request, queryset, current().jobs.requeue, "queued again")

    @admin.action(description="Cancel selected %(verbose_name_plural)s", permissions=["cancel"])
    def cancel(self, request: HttpRequest, queryset: Any) -> None:
        self._act(request, queryset, current().jobs.cancel, "cancelled")

    def _act(self, request: HttpRequest, jobs: Any, change: Callable[..., int], done: str) -> None:
        chosen, logged = list(jobs.values_list("id", flat=True)), list(jobs[:_MOST_LOGGED])
        try:
            count = change(chosen)
        except TaskferryError as error:
            self.message_user(request, str(error), messages.ERROR)
            return
        for job in logged:
            self.log_change(request, job, f"{done.capitalize()}.")
        rest = f" The state of {len(chosen) - count} did not allow it." * (count < len(chosen))
        level = messages.WARNING if rest else messages.SUCCESS
        self.message_user(request, f"{count} job{pluralize(count)} {done}.{rest}", level)

    def delete_queryset(self, request: HttpRequest, queryset: Any) -> None:
        if kept := queryset.count() - queryset.delete()[0]:
            note = f"{kept} stayed, because a workflow or a hook still needs them."
            self.message_user(request, note, messages.WARNING)

    def delete_model(self, request: HttpRequest, obj: StoredJob) -> None:
        self.delete_queryset(request, self.model.objects.filter(id=obj.id))

    @admin.display(description="arguments")
    def arguments(self, task: StoredJob) -> str:
        return preformatted(current().jobs.preview(task.id)[0] or "-")

    @admin.display(description="result")
    def result_text(self, task: StoredJob) -> str:
        return preformatted(current().jobs.preview(task.id)[1] or "-")

    @admin.display(description="status")
    def status(self, task: StoredJob) -> str:
        return current().jobs.explain(task.id)

    @admin.display(description="history")
    def history(self, task: StoredJob) -> str:
        attempts = ((_describe(attempt),) for attempt in reversed(task.job.attempts))
        return format_html_join("", "{}", attempts) or "-"

    @admin.display(description="time taken")
    def duration(self, task: StoredJob) -> str:
        return f"{task.time_taken():.3f} s"


def _describe(attempt: Attempt) -> str:
    times = " to ".join(to_the_second(t) for t in (attempt.started_at, attempt.finished_at) if t)
    error = attempt.error and preformatted(attempt.error.traceback or str(attempt.error))
    return format_html(
        '<div style="margin-bottom: 1em"><strong>Attempt {}: {}</strong>, {}, on {}{}</div>',
        attempt.number,
        attempt.outcome.replace("_", " "),
        times,
        attempt.worker or "no worker",
        error or "",
    )


class QueuedAdmin(JobAdmin):
    list_display = ("name", "func", "state", "cluster", "priority", time_column("due"), "error")
    list_filter = (QueueFilter, StateFilter, Reach)
    actions = ("cancel",)


class RunningAdmin(JobAdmin):
    list_display = ("name", "func", "cluster", time_column("started"), "attempt_count", "worker")
    list_filter = (QueueFilter, Reach)
    actions = ("cancel",)


class SuccessAdmin(JobAdmin):
    list_display = ("name", "func", "group", "cluster", time_column("stopped"), "duration")
    list_filter = (QueueFilter, "stopped", Reach)


class FailureAdmin(JobAdmin):
    list_display = ("name", "func", "state", "error", "attempt_count", time_column("stopped"))
    list_filter = (QueueFilter, StateFilter, "stopped", Reach)
    actions = ("retry",)
