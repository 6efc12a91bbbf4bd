"""A schedule's arguments as people type them. Nothing is evaluated but literals."""

import ast
from typing import Any

from taskferry import InvalidArguments

_UNREADABLE = (SyntaxError, ValueError, TypeError, MemoryError, RecursionError)


def read_args(value: object) -> tuple[Any, ...]:
    """From values, or from text such as `1, 'two'`."""
    if not isinstance(value, str):
        return (
            () if value is None else tuple(value) if isinstance(value, list | tuple) else (value,)
        )
    try:
        found = ast.literal_eval(f"({value}\n)")
    except _UNREADABLE:
        raise InvalidArguments(
            f"args {value!r:.80} must be Python literals with commas between, such as: 1, 'two'"
        ) from None
    return found if isinstance(found, tuple) else (found,)


def read_kwargs(value: Any) -> dict[str, Any]:
    """From a mapping, or from text such as `x=1` or `{'x': 1}`."""
    try:
        if not isinstance(value, str):
            return dict(value or {})
        if value.lstrip().startswith("{"):
            return dict(ast.literal_eval(value.strip()))
        match ast.parse(f"call({value}\n)", mode="eval").body:
            case ast.Call(func=ast.Name(), args=[], keywords=keywords):
                found = {each.arg: ast.literal_eval(each.value) for each in keywords if each.arg}
                if len(found) == len(keywords):
                    return found
    except _UNREADABLE:
        pass
    raise InvalidArguments(
        f"kwargs {value!r:.80} must give each name one Python literal, such as: x=1, y='two'"
    )
