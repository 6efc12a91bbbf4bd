"""Workers and their leases. A worker's row is its lease on every job that it has claimed."""

from collections import defaultdict

import msgspec

from taskferry.model import ids
from taskferry.model.claim import Incident, Report
from taskferry.model.durations import moment
from taskferry.model.reports import WorkerInfo
from taskferry.store import settle
from taskferry.store.claims import Appetite, Haul, claim
from taskferry.store.dialect import Session


class Evicted(Exception):
    """Others presumed this worker dead and took its jobs back."""


class Badge(msgspec.Struct, frozen=True, kw_only=True):
    """A worker's account of itself. `in_process` says that jobs share its interpreter."""

    id: str
    host: str
    pid: int
    queues: tuple[str, ...] | None
    in_process: bool
    default_attempts: int
    lease: float


class Lease(msgspec.Struct, frozen=True):
    worker: str
    host: str
    pid: int
    in_process: bool
    until: float


def register(db: Session, badge: Badge, slots: int) -> None:
    now = db.now()
    db.run(
        """INSERT INTO taskferry_workers VALUES (?, ?, ?, ?, ?, ?, ?, NULL, ?, ?, ?)
        ON CONFLICT DO NOTHING""",
        badge.id,
        badge.host,
        badge.pid,
        None if badge.queues is None else msgspec.json.encode(badge.queues).decode(),
        slots,
        int(badge.in_process),
        badge.default_attempts,
        now,
        now,
        now + badge.lease,
    )


def renew(db: Session, badge: Badge, slots: int, memory: int | None) -> None:
    now = db.now()
    if not db.run(
        """UPDATE taskferry_workers SET heartbeat_at = ?, lease_until = ?, slots = ?, memory = ?
        WHERE id = ?""",
        now,
        now + badge.lease,
        slots,
        memory,
        badge.id,
    ):
        raise Evicted


def exchange(
    db: Session, badge: Badge, report: Report, appetite: Appetite | None
) -> tuple[list[Incident], Haul | None]:
    """Settle and claim in one transaction."""
    # The lock keeps an eviction from slipping in between this check and the claim.
    if not db.rows("SELECT 1 FROM taskferry_workers WHERE id = ? {for_key_share}", badge.id):
        raise Evicted
    incidents = settle.settle(db, badge.id, report, badge.default_attempts)
    return incidents, claim(db, badge.id, appetite) if appetite else None


def evict(db: Session, worker: str, until: float | None, how: str) -> list[Incident]:
    """Remove a worker and take its jobs back, unless its lease has moved on from `until`."""
    # A locked row is a sign of life, which matters only to those who doubt it.
    lock = "{for_update}" if until is None else "{skip_locked}"
    for lease_until, default_attempts in db.rows(
        f"SELECT lease_until, default_attempts FROM taskferry_workers WHERE id = ? {lock}", worker
    ):
        if until is None or lease_until == until:
            db.run("DELETE FROM taskferry_workers WHERE id = ?", worker)
            return settle.lose(db, worker, default_attempts, how)
    return []


def leases(db: Session) -> list[Lease]:
    rows = db.rows("SELECT id, host, pid, in_process, lease_until FROM taskferry_workers")
    return [Lease(*row) for row in rows]


def cancel_requests(db: Session, worker: str) -> list[int]:
    rows = db.rows(
        "SELECT id FROM taskferry_jobs WHERE state = 'running' AND worker = ? AND cancelling = 1",
        worker,
    )
    return [id for (id,) in rows]


def describe(db: Session) -> list[WorkerInfo]:
    running = defaultdict(list)
    for worker, id in db.rows("SELECT worker, id FROM taskferry_jobs WHERE state = 'running'"):
        running[worker].append(ids.show(id))
    return [
        WorkerInfo(
            id=id,
            host=host,
            pid=pid,
            queues=None if queues is None else tuple(msgspec.json.decode(queues)),
            slots=slots,
            running=tuple(sorted(running[id])),
            memory=memory,
            started_at=moment(started_at),
            heartbeat_at=moment(heartbeat_at),
            alive=lease_until >= db.now(),
        )
        for id, host, pid, queues, slots, memory, started_at, heartbeat_at, lease_until in db.rows(
            """SELECT id, host, pid, queues, slots, memory, started_at, heartbeat_at, lease_until
            FROM taskferry_workers ORDER BY started_at"""
        )
    ]
