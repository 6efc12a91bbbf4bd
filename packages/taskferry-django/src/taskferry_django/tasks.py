"""The package's API again, where `django_q.tasks` has it."""

from taskferry_django import *  # noqa: F403
