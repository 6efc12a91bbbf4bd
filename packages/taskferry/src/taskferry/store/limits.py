"""Concurrency and rate limits.

A running job is its own permit, so no permit can outlive a dead worker. A job that finds its
limit full is parked: it stays queued, but out of the way of claims until there may be room.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import msgspec

from taskferry.model.limit import Limit
from taskferry.store.dialect import Row, Session, Topic
from taskferry.store.schema import earliest

# Starts this close together, as a share of the rate's period, share an entry in the log.
_GRAIN = 1 / 50

# How soon to try again for parked jobs that another transaction had locked.
_SOON = 0.05

NEXT_WAKE = earliest("wake_at", "taskferry_limits", "wake_at IS NOT NULL")


class _Key(msgspec.Struct):
    # Pairs of when starts leave the rate's window, and how many.
    starts: list[tuple[float, int]] = []
    crowded: bool = False
    wake_at: float | None = None
    changed: bool = False
    # How many more could start, by the limit of the last job admitted.
    room: float = 0


class Gate:
    """Admits or parks the limited jobs of one claim. Call `close` before the claim commits."""

    def __init__(self, db: Session) -> None:
        db.lock("limits")
        self._db = db
        self._now = db.now()
        self._keys: dict[str, _Key] = {}
        # Only a statement that begins after the lock is held sees the claims of its last holder.
        running = db.rows(
            "SELECT limit_key FROM taskferry_jobs WHERE state = 'running' AND limit_key IS NOT NULL"
        )
        self._running = Counter(key for (key,) in running)

    def load(self, names: Iterable[str]) -> None:
        """Read the keys that `admit` may be asked about."""
        new = {name: _Key() for name in names if name not in self._keys}
        self._keys |= new
        for name, starts, crowded, wake_at in _stored(self._db, new):
            log = msgspec.json.decode(starts, type=list[tuple[float, int]])
            recent = [entry for entry in log if entry[0] > self._now]
            self._keys[name] = _Key(recent, bool(crowded), wake_at)

    def admit(self, limit: Limit) -> bool:
        """Take a permit, or note that a job is about to be parked behind the limit."""
        key = self._keys[limit.key]
        room = (
            math.inf if limit.concurrency is None else limit.concurrency - self._running[limit.key]
        )
        if room > 0 and limit.window:
            room = min(room, limit.window[0] - sum(count for _, count in key.starts))
            if room <= 0:
                key.wake_at = min(until for until, _ in key.starts)
        if room <= 0:
            key.crowded = key.changed = True
            key.room = 0
            return False
        self._running[limit.key] += 1
        key.room = room - 1
        if limit.window:
            self._log_start(key, limit.window[1])
        return True

    def close(self) -> None:
        changed = {name: key for name, key in self._keys.items() if key.changed}
        if changed:
            self._db.run("DELETE FROM taskferry_limits WHERE name {ids}", self._db.ids(changed))
            keys = changed.values()
            columns: dict[str, Sequence[object]] = {
                "name": list(changed),
                "starts": [msgspec.json.encode(key.starts).decode() for key in keys],
                "crowded": [int(key.crowded) for key in keys],
                "wake_at": [key.wake_at for key in keys],
                "idle_at": [max(key.starts, default=(self._now,))[0] for key in keys],
            }
            self._db.insert("taskferry_limits", {}, columns)
            if any(key.wake_at is not None for key in keys):
                self._db.wake(Topic.NEWS)
        for name, key in self._keys.items():
            if key.crowded and key.room > 0:
                _unpark(self._db, name, int(min(key.room, 500)))

    def _log_start(self, key: _Key, period: float) -> None:
        # Rounding up keeps the log short, and can only make the limit stricter.
        grain = period * _GRAIN
        until = math.ceil((self._now + period) / grain) * grain
        count = key.starts.pop()[1] if key.starts and key.starts[-1][0] == until else 0
        key.starts.append((until, count + 1))
        key.changed = True
        if key.crowded and key.room <= 0:
            key.wake_at = key.starts[0][0]


def _stored(db: Session, names: Collection[str]) -> Sequence[Row]:
    query = "SELECT name, starts, crowded, wake_at FROM taskferry_limits WHERE name {ids}"
    return db.rows(query, db.ids(names)) if names else ()


def park(db: Session, jobs: Collection[int]) -> None:
    db.run("UPDATE taskferry_jobs SET parked = 1 WHERE id {ids}", db.ids(jobs))


def vacate(db: Session, keys: Iterable[str | None]) -> None:
    """Give others a turn, now that a job with each of these keys no longer runs or wants to."""
    freed = Counter(key for key in keys if key is not None)
    if freed:
        db.lock("limits")
    for name, _, crowded, _ in _stored(db, freed):
        if crowded:
            _unpark(db, name, freed[name])


def wake_due(db: Session) -> None:
    """Give a turn to jobs whose rate has room again."""
    db.lock("limits")
    for (name,) in db.rows(
        "SELECT name FROM taskferry_limits WHERE wake_at <= ? LIMIT 500", db.now()
    ):
        db.run("UPDATE taskferry_limits SET wake_at = NULL WHERE name = ?", name)
        _unpark(db, name, 1)


def forget_idle(db: Session) -> None:
    """Drop the rows of keys that hold nothing back and remember no start."""
    db.lock("limits")
    db.run("DELETE FROM taskferry_limits WHERE crowded = 0 AND idle_at <= ?", db.now())


def _unpark(db: Session, name: str, count: int) -> None:
    """Unpark the best jobs of every queue, since any one queue may have no worker."""
    parked = "parked = 1 AND limit_key = ?"
    next_queue = earliest("queue", "taskferry_jobs", f"{parked} AND queue > ?")
    in_queue = f"SELECT id FROM taskferry_jobs WHERE {parked} AND queue = ?"
    queue = db.value(next_queue, name, "")
    if queue is None:
        db.run("UPDATE taskferry_limits SET crowded = 0 WHERE name = ?", name)
    while queue is not None:
        # Waiting for a row while holding the limits' lock could deadlock.
        best = db.rows(
            f"{in_queue} ORDER BY priority DESC, id LIMIT ? {{skip_locked}}",
            name,
            queue,
            count,
        )
        db.run("UPDATE taskferry_jobs SET parked = 0 WHERE id {ids}", db.ids(id for (id,) in best))
        db.wake(Topic.WORK)
        if len(best) < count and db.rows(f"{in_queue} LIMIT 1", name, queue):
            db.run("UPDATE taskferry_limits SET wake_at = ? WHERE name = ?", db.now() + _SOON, name)
            db.wake(Topic.NEWS)
        queue = db.value(next_queue, name, queue)
