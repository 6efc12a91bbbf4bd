"""Bodies as short readable text. Works on the stored form alone, so it runs no user code."""

from binascii import a2b_base64
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec

from taskferry.wire import frames
from taskferry.wire.codec import MAPPINGS

_BRACKETS = {"list": ("[", "]"), "tuple": ("(", ")"), "set": ("{", "}")}


def preview(blob: bytes, limit: int) -> str:
    limit = max(limit, 0)
    text = ""
    try:
        for piece in _body(blob, limit):
            # Names come off the wire too, and may hold terminal escapes.
            text += piece if piece.isprintable() else repr(piece)[1:-1]
            if len(text) > limit:
                break
    except Exception:
        text = f"<unreadable, {len(blob)} bytes>"
    return text if len(text) <= limit else (text[: limit - 1] + "…")[:limit]


def _body(blob: bytes, limit: int) -> Iterable[str]:
    header, payload = frames.split(
        blob[frames.SIGNED_BODY_START :] if blob[:2] == frames.SIGNED else blob
    )
    if header in (frames.PICKLED_CALL, frames.PICKLED_VALUE):
        return [f"<pickle, {len(payload)} bytes>"]
    if header not in frames.CALLS + frames.VALUES:
        raise frames.unexpected(header, "body")
    tree = msgspec.json.decode(payload)
    printer = _Printer(header in (frames.TAGGED_CALL, frames.TAGGED_VALUE), limit)
    if header in frames.VALUES:
        return printer.value(tree)
    args, kwargs, _ = tree
    return _listed("", chain(map(printer.value, args), printer.named(kwargs)), "")


def _listed(opening: str, items: Iterable[Iterable[str]], closing: str) -> Iterator[str]:
    yield opening
    for index, item in enumerate(items):
        if index:
            yield ", "
        yield from item
    yield closing


class _Printer:
    """Yields text lazily, so a large value costs no more than what is shown."""

    def __init__(self, tagged: bool, limit: int) -> None:
        self._tagged = tagged
        self._limit = limit

    def value(self, tree: Any) -> Iterable[str]:
        if type(tree) is dict:
            return self._pairs("{", tree.items(), "}")
        if type(tree) is not list:
            return [repr(tree[: self._limit] if type(tree) is str else tree)]
        return self._typed(tree[0], tree[1:]) if self._tagged else self._typed("list", tree)

    def named(self, trees: dict[str, Any]) -> Iterator[Iterable[str]]:
        return (chain((name, "="), self.value(tree)) for name, tree in trees.items())

    def _pairs(self, opening: str, pairs: Iterable[tuple[Any, Any]], closing: str) -> Iterator[str]:
        items = (chain(self.value(key), [": "], self.value(item)) for key, item in pairs)
        return _listed(opening, items, closing)

    def _typed(self, tag: str, parts: list[Any]) -> Iterable[str]:
        if tag in _BRACKETS and (parts or tag != "set"):
            opening, closing = _BRACKETS[tag]
            comma = "," if tag == "tuple" and len(parts) == 1 else ""
            return _listed(opening, map(self.value, parts), comma + closing)
        if tag in MAPPINGS:
            return self._pairs("{", zip(parts[::2], parts[1::2], strict=True), "}")
        if tag in ("bytes", "bytearray", "str"):
            data = a2b_base64(parts[0])
            shown = data.decode("utf-8", "surrogatepass") if tag == "str" else data
            return [repr(shown[: self._limit])]
        if tag in ("int", "float"):
            return parts[:1]
        if tag == "parent":
            return [f"<result of parent {int(parts[0])}>"]
        if tag == "timezone" and not parts:
            return ["UTC"]
        if tag in ("datetime", "time") and not parts[2]:
            parts = parts[:2] if parts[1] else parts[:1]
        elif tag in ("enum", "namedtuple", "dataclass", "registered"):
            name, parts = parts[0].rpartition(":")[2], parts[1:]
            if tag == "enum" and type(parts[0]) is str:
                return [f"{name}.{parts[0]}"]
            if tag in ("namedtuple", "dataclass"):
                return _listed(f"{name}(", self.named(parts[0]), ")")
            tag = name
        return _listed(tag + "(", map(self.value, parts), ")")
