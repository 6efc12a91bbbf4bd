"""Types that users teach Taskferry to carry, and references to the results of parent jobs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from taskferry.model.errors import ConfigError, DecodeError, TaskferryError
from taskferry.model.names import qualified_name

T = TypeVar("T")

# A method that returns the index of the parent whose result takes the object's place.
PARENT_HOOK = "__taskferry_parent__"

_FIXED = (object, type(None), bool, int, float, str, list, tuple, dict, set, frozenset)


class Registration(NamedTuple):
    cls: type
    name: str
    encode: Callable[[Any], object]
    decode: Callable[[Any], object]
    subclasses: bool


_by_class: dict[type, Registration] = {}
_by_name: dict[str, Registration] = {}


def register_type(
    cls: type[T],
    *,
    encode: Callable[[T], object],
    decode: Callable[[Any], T],
    name: str | None = None,
    subclasses: bool = False,
) -> None:
    """Let instances of `cls` be arguments and results, in this process.

    `encode` returns any value that Taskferry can already carry, and `decode` receives it.
    `name` is stored with the data, and defaults to `module:Class`. With `subclasses=True`
    the two functions also serve every subclass, and must restore the right one.
    """
    if not isinstance(cls, type) or cls in _FIXED:
        raise ConfigError(f"register_type needs a class that is not a basic type, not {cls!r}.")
    if not (callable(encode) and callable(decode)):
        raise ConfigError(f"encode and decode for {cls.__qualname__} must be functions.")
    if name is None:
        name = qualified_name(cls)
    if type(name) is not str or not name or not name.isprintable():
        raise ConfigError(f"The name for {cls.__qualname__} must be printable text, not {name!r}.")
    taken = _by_name.get(name)
    # A reloaded module defines the same class anew.
    if taken and qualified_name(taken.cls) != qualified_name(cls):
        raise ConfigError(
            f"The type name {name!r} already belongs to {qualified_name(taken.cls)}. "
            "Choose another name."
        )
    _by_class[cls] = _by_name[name] = Registration(cls, name, encode, decode, subclasses)


def registration_for(cls: type) -> Registration | None:
    if _by_class:
        for base in cls.__mro__:
            found = _by_class.get(base)
            if found and (base is cls or found.subclasses):
                return found
    return None


def decode_registered(name: str, data: object) -> object:
    found = _by_name.get(name)
    if found is None:
        raise DecodeError(
            f"The type {name!r:.200} is not registered in this process. "
            "Call register_type in a module that the app imports."
        )
    try:
        return found.decode(data)
    except TaskferryError:
        raise
    except Exception as error:
        raise DecodeError(f"Cannot restore a {name}: {type(error).__name__}: {error}") from error


def parent_index(step: object, in_call: bool) -> int:
    if not in_call:
        raise ValueError("a workflow step can be an argument, but not a result")
    return int(getattr(type(step), PARENT_HOOK)(step))


def parent_result(parents: Sequence[object], index: object) -> object:
    if type(index) is not int or not 0 <= index < len(parents):
        raise DecodeError(
            f"An argument refers to parent {index!r:.20}, but the job has {len(parents)} parents."
        )
    return parents[index]
