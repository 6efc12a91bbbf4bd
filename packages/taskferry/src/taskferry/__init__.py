"""Background jobs: one API over SQLite, PostgreSQL, Dramatiq, Procrastinate and Celery."""

from taskferry.backend import Backend, Parcel
from taskferry.client.group import Group
from taskferry.client.handle import Handle
from taskferry.client.runtime import Runtime, Taskferry
from taskferry.client.workflow import Step, Workflow
from taskferry.model.capability import Capability
from taskferry.model.claim import Incident
from taskferry.model.errors import (
    BackendError,
    BadSignature,
    ConfigError,
    DecodeError,
    EncodeError,
    InvalidArguments,
    InvalidOption,
    JobCancelled,
    JobExpired,
    JobFailed,
    JobNotFound,
    JobSkipped,
    PayloadTooLarge,
    ScheduleNotFound,
    SchemaError,
    TaskferryError,
    TaskNotAllowed,
    TaskNotFound,
    UnsupportedCapability,
    WaitTimeout,
    WorkerError,
)
from taskferry.model.failure import Failure
from taskferry.model.job import Attempt, Job, Outcome, Progress
from taskferry.model.limit import Limit
from taskferry.model.retry import Retry
from taskferry.model.schedule import Schedule
from taskferry.model.state import State
from taskferry.run.context import RunningJob, current_job
from taskferry.run.middleware import Middleware, Submission
from taskferry.run.registry import FunctionRegistry
from taskferry.run.task import Task, task
from taskferry.wire.registry import register_type
from taskferry.worker.dispatcher import Dispatcher, Verdict

__all__ = [
    "Attempt",
    "Backend",
    "BackendError",
    "BadSignature",
    "Capability",
    "ConfigError",
    "DecodeError",
    "Dispatcher",
    "EncodeError",
    "Failure",
    "FunctionRegistry",
    "Group",
    "Handle",
    "Incident",
    "InvalidArguments",
    "InvalidOption",
    "Job",
    "JobCancelled",
    "JobExpired",
    "JobFailed",
    "JobNotFound",
    "JobSkipped",
    "Limit",
    "Middleware",
    "Outcome",
    "Parcel",
    "PayloadTooLarge",
    "Progress",
    "Retry",
    "RunningJob",
    "Runtime",
    "Schedule",
    "ScheduleNotFound",
    "SchemaError",
    "State",
    "Step",
    "Submission",
    "Task",
    "TaskNotAllowed",
    "TaskNotFound",
    "Taskferry",
    "TaskferryError",
    "UnsupportedCapability",
    "Verdict",
    "WaitTimeout",
    "WorkerError",
    "Workflow",
    "current_job",
    "register_type",
    "task",
]
