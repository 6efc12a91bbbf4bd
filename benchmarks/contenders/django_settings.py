"""One Django project for both libraries: the variant is "taskferry", "q2" or "q2-tuned"."""

from urllib.parse import urlsplit

from benchmarks.setting import DATABASE, URL, VARIANT

SECRET_KEY = "benchmark"
INSTALLED_APPS = ["taskferry_django" if VARIANT == "taskferry" else "django_q", "benchmarks"]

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
    database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATABASE,
        "OPTIONS": {
            "init_command": "PRAGMA journal_mode=WAL",
            "transaction_mode": "IMMEDIATE",
            "timeout": 60,
        },
    }
DATABASES = {"default": {**database, "CONN_MAX_AGE": None}}

mongo = f"{URL}/benchmark" if server.scheme == "mongodb" else None
if VARIANT != "taskferry":
    Q_CLUSTER = {
        "save_limit": 0,
        "timeout": 30,
        "log_level": "WARNING",
        **({"mongo": {"host": mongo}} if mongo else {"orm": "default"}),
    }
    if VARIANT == "q2-tuned":
        Q_CLUSTER.update(bulk=100, queue_limit=200, poll=0.01, recycle=1_000_000)
elif mongo:
    TASKFERRY = {"backends": {"mongo": {"factory": "dramatiq", "broker": mongo}}}
