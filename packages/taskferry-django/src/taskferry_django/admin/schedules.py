"""Schedules."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join
from taskferry import TaskferryError

from taskferry_django.admin.base import StoreAdmin, time_column, to_the_second
from taskferry_django.admin.jobs import job_url
from taskferry_django.conf import current
from taskferry_django.models import Schedule
from taskferry_django.models.scheduling import SEALED

_EDITABLE = ("schedule_type", "minutes", "cron", "next_run", "repeats", "paused")


def _text(help_text: str) -> forms.CharField:
    widget = forms.Textarea({"rows": 2, "class": "vLargeTextField"})
    return forms.CharField(required=False, help_text=help_text, widget=widget)


class ScheduleForm(forms.ModelForm):  # type: ignore[type-arg]
    args = _text("Such as: 1, 'two'")
    kwargs = _text("Such as: x=1, y='two'")
    intended_date_kwarg = forms.CharField(
        required=False, help_text="The keyword that receives the time each run was due"
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._unreadable = False
        try:
            self.initial.update({name: getattr(self.instance, name) for name in SEALED})
        except TaskferryError as error:
            self._unreadable = True
            self.fields["args"].help_text = format_html("Enter the arguments again. {}", error)
        # Workers move these on while the page is open, so compare with what it showed.
        for name in self.fields.keys() & {"next_run", "repeats"}:
            self.fields[name].show_hidden_initial = True

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        for name in data.keys() & SEALED:
            if self._unreadable or name in self.changed_data:
                setattr(self.instance, name, data[name])
        if self.instance.pk:
            for name in data.keys() & {"next_run", "repeats"} - set(self.changed_data):
                data[name] = getattr(self.instance, name)
        return data


class ScheduleAdmin(StoreAdmin):
    form = ScheduleForm
    list_display = (
        "name",
        "func",
        "rule",
        time_column("next_run"),
        "repeats",
        "active",
        "last_job",
    )
    list_filter = ("schedule_type", "paused", "cluster")
    search_fields = ("name", "func")
    actions = ("run_now", "pause", "resume")
    readonly_fields = ("next_runs", "last_job", "paused_reason")

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        fieldsets = [
            (None, {"fields": ("name", "func", *SEALED, "hook", "cluster")}),
            ("Timing", {"fields": _EDITABLE}),
        ]
        return [*fieldsets, ("Runs", {"fields": self.readonly_fields})] if obj else fieldsets

    def has_run_permission(self, request: HttpRequest) -> bool:
        return self.may(request, "run")

    @admin.action(description="Run selected %(verbose_name_plural)s now", permissions=["run"])
    def run_now(self, request: HttpRequest, queryset: Any) -> None:
        self._act(request, queryset, current().schedules.run_now, "Queued a run of")

    @admin.action(description="Pause selected %(verbose_name_plural)s", permissions=["change"])
    def pause(self, request: HttpRequest, queryset: Any) -> None:
        self._act(request, queryset, current().schedules.pause, "Paused")

    @admin.action(description="Resume selected %(verbose_name_plural)s", permissions=["change"])
    def resume(self, request: HttpRequest, queryset: Any) -> None:
        self._act(request, queryset, current().schedules.resume, "Resumed")

    def _act(self, request: HttpRequest, queryset: Any, change: Any, done: str) -> None:
        for schedule in queryset:
            try:
                change(schedule.name)
            except TaskferryError as error:
                self.message_user(request, f"{schedule}: {error}", messages.ERROR)
            else:
                self.log_change(request, schedule, f"{done} it.")
                self.message_user(request, f"{done} “{schedule}”.", messages.SUCCESS)

    @admin.display(description="rule", ordering="schedule_type")
    def rule(self, schedule: Schedule) -> str:
        if schedule.schedule_type == Schedule.MINUTES:
            return f"Every {schedule.minutes} min"
        return str(schedule.cron or dict(Schedule.TYPE).get(schedule.schedule_type, "Interval"))

    @admin.display(boolean=True)
    def active(self, schedule: Schedule) -> bool:
        return bool(not schedule.paused and schedule.next_run and schedule.repeats)

    @admin.display(description="last job")
    def last_job(self, schedule: Schedule) -> str:
        if not (state := schedule.last_state):
            return "-"
        return format_html('<a href="{}">{}</a>', job_url(schedule.task, state), state)

    @admin.display(description="next runs")
    def next_runs(self, schedule: Schedule) -> str:
        schedules, name = current().schedules, schedule.as_read["name"]
        try:
            lines = [schedules.get(name).description, *map(to_the_second, schedules.upcoming(name))]
        except TaskferryError as error:
            lines = [str(error)]
        return format_html_join("", "<div>{}</div>", ((line,) for line in lines))
