"""Background jobs for Python."""
