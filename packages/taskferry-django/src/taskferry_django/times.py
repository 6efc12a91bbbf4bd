"""Times as the project has them: aware, or naive where `USE_TZ` is off."""

from datetime import datetime
from typing import TypeVar

from django.conf import settings
from django.utils import timezone

Moment = TypeVar("Moment", datetime, datetime | None)


def project_time(moment: Moment) -> Moment:
    """An aware time, made naive if the project's times are."""
    if moment is None or settings.USE_TZ:
        return moment
    return timezone.make_naive(moment, timezone.get_default_timezone())


def aware(moment: datetime) -> datetime:
    """The reverse of `project_time`."""
    if timezone.is_aware(moment):
        return moment
    return timezone.make_aware(moment, timezone.get_default_timezone())
