"""Run Taskferry jobs on Dramatiq."""
