"""What applications call: runtimes, submitting, handles and operations."""
