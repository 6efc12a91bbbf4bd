"""The tables of schedules."""

SCHEDULE_TABLES: tuple[str, ...] = ()
