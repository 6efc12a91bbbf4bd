"""One Django project for both libraries. The variant is "taskferry" or "q2", then any "+wal" or
"+tuned". Without those, a SQLite database has the settings that `startproject` writes.
"""

from urllib.parse import urlsplit

from benchmarks.setting import DATABASE, URL, VARIANT

LIBRARY, _, EXTRA = VARIANT.partition("+")
SECRET_KEY = "benchmark"
INSTALLED_APPS = ["taskferry_django" if LIBRARY == "taskferry" else "django_q", "benchmarks"]

server = urlsplit(URL)
if server.scheme == "postgresql":
    database = {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": server.path.lstrip("/"),
        "USER": server.username,
        "PASSWORD": server.password,
        "HOST": server.hostname,
        "PORT": server.port,
    }
else:
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": DATABASE, "OPTIONS": {}}
    if EXTRA in ("wal", "tuned"):
        database["OPTIONS"]["init_command"] = "PRAGMA journal_mode=WAL"
    if LIBRARY == "q2":
        # Or it loses results to "database is locked".
        database["OPTIONS"].update(transaction_mode="IMMEDIATE", timeout=60)
# Otherwise django-q2 would log in to PostgreSQL anew for every job.
persistent = EXTRA == "tuned" or server.scheme == "postgresql"
DATABASES = {"default": {**database, "CONN_MAX_AGE": None if persistent else 0}}

mongo = f"{URL}/benchmark" if server.scheme == "mongodb" else None
if LIBRARY == "q2":
    Q_CLUSTER = {
        "save_limit": 0,
        "timeout": 30,
        "log_level": "WARNING",
        **({"mongo": {"host": mongo}} if mongo else {"orm": "default"}),
    }
    if EXTRA == "tuned":
        Q_CLUSTER.update(bulk=100, queue_limit=200, poll=0.01, recycle=1_000_000)
elif mongo:
    TASKFERRY = {"backends": {"mongo": {"factory": "dramatiq", "broker": mongo}}}
