"""Taskferry for Django: jobs, schedules and admin in the project's own database."""
