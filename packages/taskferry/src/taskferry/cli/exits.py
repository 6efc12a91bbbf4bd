"""What the command's exit code means."""

from enum import IntEnum

from taskferry.model import errors


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    NOT_FOUND = 3
    UNFINISHED = 4
    UNAVAILABLE = 5
    UNSUPPORTED = 6
    INTERRUPTED = 130


def exit_for(error: errors.TaskferryError) -> Exit:
    match error:
        case errors.JobNotFound() | errors.ScheduleNotFound():
            return Exit.NOT_FOUND
        case errors.WaitTimeout():
            return Exit.UNFINISHED
        case errors.BackendError():
            return Exit.UNAVAILABLE
        case errors.UnsupportedCapability():
            return Exit.UNSUPPORTED
        case errors.ConfigError() | errors.InvalidOption() | errors.BadJob():
            return Exit.BAD_INPUT
    return Exit.FAILED
