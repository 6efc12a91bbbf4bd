"""An error, as data that outlives the process that raised it."""

import traceback
from types import FrameType

from msgspec import Struct

from taskferry.model.names import qualified_name
from taskferry.model.text import LONGEST_NAME, storable

_LONGEST_MESSAGE = 4_000
_LONGEST_TRACEBACK = 32_000


class Failure(Struct, frozen=True):
    """Why an attempt did not succeed.

    `kinds` names the exception's class and its bases, for `Retry` to match. A `permanent`
    failure is never retried.
    """

    type: str
    message: str
    traceback: str = ""
    kinds: tuple[str, ...] = ()
    permanent: bool = False

    @classmethod
    def of(cls, error: BaseException, *, permanent: bool = False) -> "Failure":
        """Describe any exception, even one that cannot describe itself."""
        kind = type(error)
        try:
            message = str(error)
        except BaseException:
            message = f"<unprintable {kind.__name__}>"
        frames = error.__traceback__
        while frames and frames.tb_next and _is_machinery(frames.tb_frame):
            frames = frames.tb_next
        try:
            trace = "".join(traceback.format_exception(kind, error, frames))
        except BaseException:
            trace = "".join(traceback.format_tb(frames))
        return cls(
            storable(kind.__name__, LONGEST_NAME),
            storable(message, _LONGEST_MESSAGE),
            storable(trace, _LONGEST_TRACEBACK),
            tuple(map(qualified_name, kind.__mro__[:-1])),
            permanent,
        )

    @classmethod
    def timed_out(cls, timeout: float) -> "Failure":
        kinds = tuple(map(qualified_name, TimeoutError.__mro__[:-1]))
        return cls("JobTimeout", f"The job timed out: its timeout is {timeout:g} s.", kinds=kinds)

    @classmethod
    def lost(cls, how: str) -> "Failure":
        return cls("WorkerLost", f"worker lost: {how}")

    def __str__(self) -> str:
        return f"{self.type}: {self.message}"


def _is_machinery(frame: FrameType) -> bool:
    """Whether the frame only leads to the task, where a reader wants its traceback to start."""
    return str(frame.f_globals.get("__name__")).startswith(("taskferry.worker.", "taskferry.run."))
