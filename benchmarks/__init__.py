"""Taskferry beside its peers. Run `python dev.py bench --help`."""
