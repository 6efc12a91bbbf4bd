"""The tests and their workers share these. SUITE_SETTINGS is JSON, and has DATABASES."""

import json
import os

import django

SECRET_KEY = "the suite's key"
ROOT_URLCONF = "tests.django.suite.urls"
ALLOWED_HOSTS = ["testserver"]
TIME_ZONE = "Europe/Paris"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = [
    *(f"django.contrib.{app}" for app in ("admin", "auth", "contenttypes", "messages", "sessions")),
    "taskferry_django",
    "tests.django.suite.shop",
]
MIGRATION_MODULES = dict.fromkeys(("admin", "auth", "contenttypes", "sessions"))
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
_PROCESSORS = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {"context_processors": _PROCESSORS},
    }
]
STATIC_URL = "static/"
TASKFERRY = {"allowed_modules": ["taskferry.testing.conformance.tasks"]}
if django.VERSION >= (6, 0):
    TASKS = {"default": {"BACKEND": "taskferry_django.backend.TaskferryBackend", "QUEUES": []}}

globals().update(json.loads(os.environ["SUITE_SETTINGS"]))
