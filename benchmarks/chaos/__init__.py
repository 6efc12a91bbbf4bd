"""The chaos run: producers and workers under seeded faults, and then an audit of every job."""
