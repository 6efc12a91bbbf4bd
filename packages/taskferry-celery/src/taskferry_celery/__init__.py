"""Run Taskferry jobs on Celery."""
