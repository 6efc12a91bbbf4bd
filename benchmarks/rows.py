"""What a line of the report is made from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Contender:
    name: str
    module: str
    variant: str = ""
    server: str | None = None
    note: str = ""


@dataclass(frozen=True)
class Trial:
    """One run on fresh storage. It yields several figures, and rows that need any of them share it.

    `probe` is the function in `benchmarks.probes` that is given the contender, load and count.
    """

    contender: Contender
    load: str
    count: int
    probe: str = "race.backlog"


@dataclass(frozen=True)
class Row:
    """One figure of a trial, or its ratio to the same figure of another."""

    name: str
    figure: str
    ours: Trial
    other: Trial | None = None
    target: float | None = None
    unit: str = "/s"

    @property
    def trials(self) -> list[Trial]:
        return [self.ours, self.other] if self.other else [self.ours]


STORES = {"sqlite": "SQLite", "postgres": "PostgreSQL"}


def on_store(store: str, module: str = "taskferry", extra: str = "") -> Contender:
    variant = f"{store}+{extra}" if extra else store
    return Contender("Taskferry", module, variant, None if store == "sqlite" else store)
