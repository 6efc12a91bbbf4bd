"""Keep Taskferry jobs in PostgreSQL."""
