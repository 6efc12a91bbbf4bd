"""Running one job: tasks, the registry, job context and middleware."""
