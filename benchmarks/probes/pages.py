"""Everything that an operator looks at, on one store: `list`, `stats`, dashboard and admin."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any
from urllib.parse import parse_qsl

import django
from django.conf import settings
from django.core.management import call_command
from django.test import Client
from starlette.testclient import TestClient
from taskferry import Runtime, Workflow
from taskferry_web import create_app

from benchmarks import tasks
from benchmarks.contenders.django_settings import DATABASES
from benchmarks.probes.harness import sql, typical
from benchmarks.setting import URL

# Each filter but the first can match only the oldest jobs, or none.
FILTERS = [
    "",
    "state=queued",
    "state=scheduled",
    "state=succeeded",
    "state=failed",
    "queue=rare",
    "task=benchmarks.tasks:fail",
    "state=succeeded&task=benchmarks.tasks:fail",
    "state=queued&task=benchmarks.tasks:fail",
    "queue=default&task=benchmarks.tasks:fail",
    "error=ValueError",
]
DASHBOARD = [
    "",
    "?window=5m",
    "?window=7d",
    "failures",
    "workflows",
    "schedules",
    "workers",
    "metrics",
]
ADMIN = ["queued", "running", "success", "failure", "schedule", "worker"]
# For the long lists: each column's sort, searches, a date filter and the last page.
ADMIN_QUERIES = [
    *(f"o={column}" for column in range(1, 7)),
    *(f"q={term}" for term in ("nothing", "append", "benchmarks.tasks.fail")),
    "stopped__gte=2020-01-01T00:00Z",
    "p=20000",
]

SITE = {
    "SECRET_KEY": "benchmark",
    "ALLOWED_HOSTS": ["testserver"],
    "DATABASES": DATABASES,
    "ROOT_URLCONF": "benchmarks.probes.urls",
    "STATIC_URL": "/static/",
    "TASKFERRY": {"signing_keys": [], "allowed_modules": ["benchmarks"]},
    "INSTALLED_APPS": [
        *(
            f"django.contrib.{app}"
            for app in ("admin", "auth", "contenttypes", "sessions", "messages")
        ),
        "taskferry_django",
    ],
    "MIDDLEWARE": [
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
    ],
    "TEMPLATES": [
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {
                "context_processors": [
                    "django.template.context_processors.request",
                    "django.contrib.auth.context_processors.auth",
                    "django.contrib.messages.context_processors.messages",
                ]
            },
        }
    ],
}


class Pages:
    """Adds a failed workflow and a schedule, so that no page is empty, and loads each page once."""

    def __init__(self, runtime: Runtime) -> None:
        flow = Workflow("rare")
        first = flow.add_task(tasks.fail, queue="rare")
        flow.add_task(tasks.fail, depends_on=[first], queue="rare")
        group = flow.submit_all(runtime)
        runtime.worker().run(burst=True)
        runtime.schedules.set("rare", tasks.fail, every="1y")

        app = create_app(runtime)
        dashboard = TestClient(app, base_url="http://localhost", client=("127.0.0.1", 1))
        paths = [*DASHBOARD, *(f"jobs?{each}" for each in FILTERS)]
        admin, job = _admin(), group[0].id
        self._views: dict[str, dict[str, Callable[[], object]]] = {
            "list": {
                each or "no filter": partial(runtime.jobs.list, **dict(parse_qsl(each)))
                for each in FILTERS
            },
            "stats": {"": runtime.jobs.stats},
            "dashboard": {
                **{f"/{path}": partial(_get, dashboard, f"/{path}") for path in paths},
                "a job": partial(_get, dashboard, f"/jobs/{job}"),
                "a workflow": partial(_get, dashboard, f"/workflows/{group.id}"),
            },
            "admin": {
                **{name: partial(_get, admin, f"/taskferry_django/{name}/") for name in ADMIN},
                **{
                    f"{name}?{query}": partial(_get, admin, f"/taskferry_django/{name}/?{query}")
                    for name, query in product(("queued", "success"), ADMIN_QUERIES)
                },
                "a job": partial(_get, admin, f"/taskferry_django/failure/{job}/change/"),
            },
        }
        for views in self._views.values():
            for view in views.values():
                view()

    def time(self, state: str) -> dict[str, object]:
        """Milliseconds for each view, by kind."""
        if URL:
            # Autovacuum would, within a minute.
            sql(URL, "VACUUM")
        return {
            f"{state} {kind}": {
                name: 1000 * typical(view, 3, budget=3) for name, view in views.items()
            }
            for kind, views in self._views.items()
        }


def _admin() -> Client:
    settings.configure(**SITE)
    django.setup()
    call_command("migrate", verbosity=0)
    from django.contrib.auth.models import User

    client = Client()
    client.force_login(User.objects.create_superuser("benchmark"))
    return client


def _get(client: Any, path: str) -> None:
    if (status := client.get(path).status_code) != 200 and not (
        # The admin redirects a page number that a short list lacks.
        status == 302 and "?p=" in path
    ):
        sys.exit(f"{path} answered {status}.")
