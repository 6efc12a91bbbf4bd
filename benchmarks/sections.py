"""The rows of each section. Those of `table`, which need peers, have a module of their own."""

from benchmarks import table
from benchmarks.rows import STORES, Contender, Row, Trial, on_store

MILLION = 1_000_000
VIEWS = {
    "list": "slowest list",
    "stats": "stats",
    "dashboard": "slowest dashboard page",
    "admin": "slowest admin page",
}

# What each operation's time is divided by, and the interfaces that have it.
OPERATIONS = {
    "submit": ("call", "python async cli django mcp"),
    "map": ("job", "python async cli django"),
    "workflow": ("step", "python django mcp"),
    "status": ("call", "python async cli django mcp"),
    "list": ("call", "python cli django mcp"),
    "cancel": ("job", "python async cli mcp"),
    "requeue": ("job", "python cli mcp"),
    "result": ("call", "python async cli django mcp"),
    "results": ("job", "python async cli django"),
    "clear": ("job", "python cli django"),
    "schedule": ("call", "python cli django"),
    "schedules": ("schedule", "python cli django mcp"),
}
INTERFACE_JOBS = 1_000

# The load in `contenders.shapes`, and its smaller size.
SHAPES = {
    "10 B payloads": ("payload 10", 2_000),
    "10 kB payloads": ("payload 10_000", 300),
    "1 MB payloads": ("payload 1_000_000", 8),
    "10 MB payloads": ("payload 10_000_000", 2),
    "tagged types": ("tagged", 1_000),
    "1 queue": ("queues 1", 2_000),
    "200 queues": ("queues 200", 2_000),
    "limit keys": ("limit_keys", 10_000),
    "one crowded limit": ("one_limit", 100),
    "due schedules": ("schedules", 1_000),
    "a chain": ("chain", 100),
    "mixed lengths": ("mixed", 1_000),
    "retry storm": ("retries", 300),
}


def growth(
    name: str, figure: str, who: Contender, load: str, count: int, probe: str, most: float = 2
) -> Row:
    """The time per item at ten times the size, as a multiple of that at the size."""
    small, large = (Trial(who, load, size, probe) for size in (count, 10 * count))
    return Row(name, figure, small, large, most)


def scale_rows(store: str) -> list[Row]:
    who, rows = on_store(store), []

    def add(name: str, figure: str, trial: Trial, most: float, unit: str) -> None:
        rows.append(Row(f"{store} {name}", figure, trial, None, most, unit))

    queued, future = (Trial(who, load, MILLION, "scale.depth") for load in ("queued", "far-future"))
    for state, trial in {"queued": queued, "finished": queued, "far-future": future}.items():
        add(f"million {state}: drain time against empty", f"{state} drain", trial, 1.5, "x")
        for kind, name in VIEWS.items():
            add(f"million {state}: {name}", f"{state} {kind}", trial, 200, "ms")
    for process in ("supervisor", "child"):
        add(f"million queued: {process} memory", process, queued, 50, "MB")
    for load, name, count in (("workflow", "workflow", 3_000), ("bulk", "map", 10_000)):
        name = f"{store} {name} ten times larger: time per job"
        rows.append(growth(name, "total", who, load, count, "race.backlog", 1.2))
    worker = Trial(who, "", 1_000, "scale.worker")
    add("worker: slot time unused by 50 ms jobs", "unused", worker, 5, "%")
    add("worker: 1,000 async jobs of 1 s", "sleepers", worker, 3, "s")
    add("worker: share of a core when idle", "idle", worker, 0.5, "%")
    return rows


def wide_rows(store: str) -> list[Row]:
    who, shapes = on_store(store), on_store(store, "shapes")
    django = Contender("Taskferry", "django", "taskferry", who.server)
    rows = [
        growth(
            f"{store} {interface} {operation}, per {item}",
            operation,
            django if interface == "django" else who,
            interface,
            INTERFACE_JOBS,
            "interfaces.script",
        )
        for operation, (item, interfaces) in OPERATIONS.items()
        for interface in interfaces.split()
    ]
    loads = {name: (shapes, *shape) for name, shape in SHAPES.items()}
    loads["signed jobs"] = (on_store(store, extra="signed"), "bulk", 2_000)
    rows += [
        growth(f"{store} {name}: {figure}, per job", figure, *load, "race.backlog")
        for name, load in loads.items()
        for figure in ("submit", "drain")
    ]
    name = f"{store} two producers and four workers, per job"
    return [*rows, growth(name, "total", who, "loop", 400, "race.crowd")]


def soak_row(store: str) -> Row:
    """Its count is replaced by the length of the soak in seconds."""
    return Row(store, "readings", Trial(on_store(store, extra="keep"), "", 0, "soak.soak"))


IMPORT = Trial(on_store("sqlite"), "dramatiq", 9, "scale.importing")

SECTIONS = {
    "table": table.ROWS,
    "scale": [
        *(row for store in STORES for row in scale_rows(store)),
        Row("import time against Dramatiq", "import", IMPORT, None, 1, "x"),
    ],
    "wide": [row for store in STORES for row in wide_rows(store)],
    "soak": [soak_row(store) for store in STORES],
}
