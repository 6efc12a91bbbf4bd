"""A dashboard for Taskferry."""
