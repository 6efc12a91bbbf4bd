"""Run Taskferry jobs on Procrastinate."""
