"""Writing new jobs."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from taskferry.model import ids
from taskferry.model.claim import Link
from taskferry.model.options import Plan
from taskferry.store import graph
from taskferry.store.dialect import Session, Topic
from taskferry.wire.sealer import Sealer
from taskferry.wire.seals import seal_job


class StepRow(Struct):
    """A step of a workflow. `parents` are the indexes of earlier steps."""

    plan: Plan
    body: bytes
    parents: Sequence[int]
    takes_inputs: bool


def enqueue(
    db: Session,
    sealer: Sealer,
    plan: Plan,
    bodies: Sequence[bytes],
    *,
    as_map: bool = False,
    schedules: Sequence[str] = (),
) -> range:
    """Write one job per body, and return their ids.

    With a `dedup_key` there is one body, and the id is that of the job that holds the key.
    `schedules` names the schedule that made each.
    """
    # Should a rival insert first, the index raises Conflict and the retry finds its job.
    if plan.dedup_key is not None and (holder := _holder(db, plan)) is not None:
        return range(holder, holder + 1)
    members = ids.take(len(bodies))
    shared = _columns(db, plan)
    if as_map:
        shared["batch"] = ids.batch_id(ids.MAP, members)
    if sealer.signs:
        bodies = [
            seal_job(sealer, body, id, plan.task, plan.policy)
            for id, body in zip(members, bodies, strict=True)
        ]
    columns: dict[str, Sequence[object]] = {
        "id": members,
        "payload": db.keep_apart(members, bodies),
    }
    if schedules:
        columns["schedule"] = schedules
    db.insert("taskferry_jobs", shared, columns)
    return members


def _holder(db: Session, plan: Plan) -> int | None:
    """The job with the plan's dedup key, locked so that it cannot start before this commits."""
    query = f"""SELECT {graph.TIES}, expires_at FROM taskferry_jobs
        WHERE task = ? AND dedup_key = ? {{for_key_share}}"""
    for row in db.rows(query, plan.task, plan.dedup_key):
        if row[-1] is None or row[-1] > db.now():
            # A worker may have passed over it for the lock.
            db.wake(Topic.WORK)
            return int(row[0])
        # It will never run, so it cannot stand in for the new job.
        late = db.rows(query.replace("for_key_share", "for_update"), plan.task, plan.dedup_key)
        graph.finish(db, late, "expired")
    return None


def enqueue_workflow(db: Session, sealer: Sealer, name: str, steps: Sequence[StepRow]) -> range:
    """Write every step and dependency, and return the steps' ids."""
    members = ids.take(len(steps))
    batch = ids.batch_id(ids.WORKFLOW, members)
    # Before the first statement, since a server ends a transaction that falls silent for long.
    payloads = [
        seal_job(sealer, step.body, id, step.plan.task, step.plan.policy)
        for id, step in zip(members, steps, strict=True)
    ]
    links = [Link.INPUTS if step.parents and step.takes_inputs else 0 for step in steps]
    edges = [
        (child, position, members[parent])
        for child, step in zip(members, steps, strict=True)
        for position, parent in enumerate(step.parents)
    ]
    for parent in {parent for step in steps for parent in step.parents}:
        links[parent] |= Link.CHILDREN

    # Steps that set the same columns go in one statement, wherever they stand in the graph.
    kinds = [(step.plan, bool(step.parents)) for step in steps]
    planned = {
        (plan, waits): _columns(db, plan) | ({"state": "waiting"} if waits else {})
        for plan, waits in set(kinds)
    }
    rows = [planned[kind] for kind in kinds]
    alike = defaultdict(list)
    for index, row in enumerate(rows):
        alike[tuple(row)].append(index)
    db.run("INSERT INTO taskferry_workflows VALUES (?, ?, ?)", batch, name, db.now())
    inline = db.keep_apart(members, payloads)
    for fields, indexes in alike.items():
        columns: dict[str, Sequence[object]] = {
            "id": [members[index] for index in indexes],
            "links": [links[index] for index in indexes],
            "pending": [len(steps[index].parents) for index in indexes],
            "payload": [inline[index] for index in indexes],
        }
        shared: dict[str, object] = {"batch": batch}
        for field in fields:
            values = [rows[index][field] for index in indexes]
            if len(set(values)) == 1:
                shared[field] = values[0]
            else:
                columns[field] = values
        db.insert("taskferry_jobs", shared, columns)
    if edges:
        names = ("child", "position", "parent")
        db.insert("taskferry_edges", {}, dict(zip(names, zip(*edges, strict=True), strict=True)))
    return members


def _columns(db: Session, plan: Plan) -> dict[str, object]:
    """The columns that a plan sets. The rest are left out, since each costs time to bind."""
    now = db.now()
    columns = {"state": "queued", "queue": plan.queue, "task": plan.task, "created_at": now}
    if (due := plan.due(now)) > now:
        columns["state"], columns["run_at"] = "scheduled", due
        db.wake(Topic.NEWS)
    else:
        db.wake(Topic.WORK)
    if (deadline := plan.deadline(now)) is not None:
        columns["expires_at"] = deadline
    if plan.priority:
        columns["priority"] = plan.priority
    if plan.policy:
        columns["policy"] = plan.policy
    if plan.dedup_key:
        columns["dedup_key"] = plan.dedup_key
    if plan.limit_key:
        columns["limit_key"] = plan.limit_key
    if plan.group:
        columns["group_name"] = plan.group
    if plan.label:
        columns["label"] = plan.label
    return columns
