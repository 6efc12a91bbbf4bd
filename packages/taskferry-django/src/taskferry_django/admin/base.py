"""What the admin pages share."""

from datetime import datetime
from typing import Any

from django.contrib import admin
from django.contrib.auth import get_permission_codename
from django.http import HttpRequest
from django.utils import timezone
from django.utils.html import format_html

from taskferry_django.models.fields import Seconds


def preformatted(text: str) -> str:
    style = "white-space: pre-wrap; overflow-wrap: anywhere; margin: 0; padding: 0"
    return format_html('<pre style="{}">{}</pre>', style, text)


def to_the_second(moment: datetime) -> str:
    local = timezone.localtime(moment) if timezone.is_aware(moment) else moment
    return f"{local:%Y-%m-%d %H:%M:%S}"


def time_column(field: str) -> Any:
    """A column for a time, which the admin would show only to the minute."""

    @admin.display(description=field.replace("_", " "), ordering=Seconds(field))
    def column(row: object) -> str | None:
        moment = getattr(row, field)
        return moment and format_html('<span class="nowrap">{}</span>', to_the_second(moment))

    column.__name__ = f"{field}_time"
    return column


class StoreAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """A verb that is not among the model's permissions is refused, even to a superuser."""

    def may(self, request: Any, verb: str) -> bool:
        permission = f"{self.opts.app_label}.{get_permission_codename(verb, self.opts)}"
        return verb in self.opts.default_permissions and request.user.has_perm(permission)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.may(request, "add")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.may(request, "change")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.may(request, "delete")

    def get_queryset(self, request: HttpRequest) -> Any:
        return self.model.objects.all()
