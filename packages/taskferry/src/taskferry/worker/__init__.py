"""Workers: Taskferry's own, and the part of one that lives inside an engine's."""
