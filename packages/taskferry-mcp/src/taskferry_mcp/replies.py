"""Keeping replies small enough for an agent's context, and free of passwords."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

import msgspec
from pydantic import Field
from taskferry.model.text import redact, storable

T = TypeVar("T")
Reply = dict[str, Any]

PageSize = Annotated[int, Field(ge=1, le=100, description="The most items to return.")]
Position = Annotated[int, Field(ge=0, description="`next` from the previous page.")]

# In characters: of a name or message, of a traceback or explanation, and of a page's items.
SHORT = 600
LONG = 6000
PAGE = 24_000


def clip(text: str, limit: int = SHORT) -> str:
    """Text without passwords, cut in the middle if it is long."""
    return storable(redact(text), limit)


def brief(value: object) -> Any:
    """A value as JSON, with its texts clipped and its empty fields left out."""
    return _tidy(msgspec.to_builtins(value, str_keys=True))


def _tidy(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: _tidy(each) for key, each in tree.items() if each not in (None, "", [], ())}
    if isinstance(tree, list | tuple):
        return [_tidy(each) for each in tree]
    return clip(tree) if isinstance(tree, str) else tree


def fitting(items: Sequence[T], show: Callable[[T], object]) -> list[Any]:
    """As many of the items as fit on a page, and at least the first."""
    shown: list[Any] = []
    room = PAGE
    for item in items:
        entry = brief(show(item))
        room -= len(msgspec.json.encode(entry))
        if room < 0 and shown:
            break
        shown.append(entry)
    return shown


def page(
    name: str,
    items: Sequence[T],
    after: int,
    limit: int,
    show: Callable[[T], object] = lambda item: item,
) -> Reply:
    """One page of a list that is wholly in hand."""
    shown = fitting(items[after : after + limit], show)
    end = after + len(shown)
    return {name: shown, "total": len(items), "next": end if end < len(items) else None}
