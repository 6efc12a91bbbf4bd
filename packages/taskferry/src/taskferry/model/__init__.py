"""Plain values: jobs, options, policies and errors. Nothing here does I/O."""
