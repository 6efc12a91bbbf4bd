"""Any supported value as a tree that JSON can hold, and back.

In the tree every array starts with a tag, such as `["tuple", 1, 2]` or `["list", 1, 2]`. Objects
are always plain dicts, so no key of the user's can be taken for a tag.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from math import isfinite
from typing import Any

from taskferry.model.errors import DecodeError, EncodeError, PayloadTooLarge, TaskferryError
from taskferry.model.names import qualified_name
from taskferry.wire import classes, registry
from taskferry.wire.frames import MAX_BYTES, MAX_DEPTH, SIZE_LIMIT
from taskferry.wire.plain import INT_BITS
from taskferry.wire.scalars import SCALARS, is_scalar, scalar_class

COLLECTIONS = {cls.__name__: cls for cls in (list, tuple, set, frozenset)}
MAPPINGS = {cls.__name__: cls for cls in (dict, OrderedDict)}

_TAGS: dict[type, str] = {cls: tag for tag, cls in (COLLECTIONS | MAPPINGS).items()}
_WORTH_REMEMBERING = 8
_PATH_STEPS = 8


class Refusal(Exception):
    """A value cannot be sent. Gathers the path to it on the way out."""

    def __init__(self, reason: str, error: type[EncodeError] = EncodeError) -> None:
        self.reason = reason
        self.error = error
        self.steps: list[str] = []

    @classmethod
    def too_large(cls) -> "Refusal":
        return cls(
            f"it takes the data past {SIZE_LIMIT}. Store it elsewhere and pass a reference",
            PayloadTooLarge,
        )

    def naming(self, subject: str) -> EncodeError:
        path = "".join(self.steps[::-1][:_PATH_STEPS])
        if len(self.steps) > _PATH_STEPS:
            path += "..."
        return self.error(f"Cannot encode {subject}{path and ' at '}{path}: {self.reason}.")


def too_deep() -> DecodeError:
    return DecodeError(f"The data is nested past the limit of {MAX_DEPTH} levels.")


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _key_step(key: object) -> str:
    readable = type(key) is str or (type(key) is int and key.bit_length() <= INT_BITS)
    return f"[{key!r:.60}]" if readable else f"[<{type(key).__name__}>]"


class Writer:
    """Turns the values of one body into trees, keeping a lower bound on their encoded size."""

    __slots__ = ("_in_call", "_seen", "_size")

    def __init__(self, in_call: bool) -> None:
        self._in_call = in_call
        self._size = 0
        # Holds each value too, so that its id cannot be reused.
        self._seen: dict[tuple[int, int], tuple[object, int, object]] = {}

    def write(self, value: Any, depth: int = 0) -> object:
        cls = type(value)
        start = self._size
        self._size += 2
        if cls is str:
            self._grow(len(value))
            if value.isascii() or _is_unicode(value):
                return value
        elif cls is int:
            if value.bit_length() <= INT_BITS:
                return value
        elif value is None or cls is bool or (cls is float and isfinite(value)):
            return value

        # Measuring shared parts once keeps an exponential structure from taking exponential time.
        if self._seen and (seen := self._seen.get((id(value), depth))):
            self._grow(seen[1])
            return seen[0]
        if tag := _TAGS.get(cls):
            tree = self._container(tag, value, self._deeper(depth))
        else:
            tree = self._object(cls, value, depth)
        self._grow(0)
        if self._size - start > _WORTH_REMEMBERING:
            self._seen[id(value), depth] = tree, self._size - start - 2, value
        return tree

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > MAX_BYTES:
            raise Refusal.too_large()

    def _expect(self, size: int) -> None:
        if self._size + size > MAX_BYTES:
            raise Refusal.too_large()

    def _deeper(self, depth: int) -> int:
        if depth >= MAX_DEPTH:
            raise Refusal(f"it contains itself, or is nested past the limit of {MAX_DEPTH} levels")
        return depth + 1

    def _container(self, tag: str, value: Any, depth: int) -> object:
        self._expect(2 * len(value))
        tree: list[object] = [tag]
        if tag in COLLECTIONS:
            try:
                for item in value:
                    tree.append(self.write(item, depth))
            except Refusal as refusal:
                refusal.steps.append("{...}" if "set" in tag else f"[{len(tree) - 1}]")
                raise
            return tree
        if tag == "dict" and all(
            type(key) is str and (key.isascii() or _is_unicode(key)) for key in value
        ):
            return self._named(value, depth, _key_step)
        for key, item in value.items():
            try:
                tree += self.write(key, depth), self.write(item, depth)
            except Refusal as refusal:
                refusal.steps.append(_key_step(key))
                raise
        return tree

    def _named(
        self, items: dict[str, Any], depth: int, step: Callable[[str], str] = ".{}".format
    ) -> dict[str, object]:
        tree = {}
        for name, item in items.items():
            self._size += len(name) + 2
            try:
                tree[name] = self.write(item, depth)
            except Refusal as refusal:
                refusal.steps.append(step(name))
                raise
        return tree

    def _object(self, cls: type, value: Any, depth: int) -> list[object]:
        try:
            if hasattr(cls, registry.PARENT_HOOK):
                return ["parent", registry.parent_index(value, self._in_call)]
            if found := registry.registration_for(cls):
                data = self.write(found.encode(value), self._deeper(depth))
                return ["registered", found.name, data]
            if is_scalar(cls):
                if cls is bytes or cls is bytearray:
                    self._expect(len(value))
                parts = SCALARS[cls.__name__].split(value)
                return [cls.__name__, *[self.write(part, depth) for part in parts]]
            return self._instance(cls, value, depth)
        except (Refusal, TaskferryError):
            raise
        except Exception as error:
            raise Refusal(f"this {cls.__qualname__} cannot be sent: {error}") from error

    def _instance(self, cls: type, value: Any, depth: int) -> list[object]:
        tag = classes.class_tag(cls)
        name = qualified_name(cls)
        if tag is None:
            raise Refusal(
                f"the type {name.removeprefix('builtins:')} is not supported. "
                "Convert it to a supported type, or use taskferry.register_type"
            )
        if classes.lookup(name) is not cls:
            raise Refusal(
                f"another process could not find the class {name}. "
                "Define it under that name at the top level of a module"
            )
        self._size += len(name)
        if tag == "enum":
            return [tag, name, self.write(classes.split_enum(value), depth)]
        depth = self._deeper(depth)
        if tag == "namedtuple":
            return [tag, name, self._named(classes.split_namedtuple(value), depth)]
        return [tag, name, *[self._named(part, depth) for part in classes.split_dataclass(value)]]


class Reader:
    """Turns trees back into values. A malformed tree may raise any exception."""

    __slots__ = ("_allows", "_parents")

    def __init__(self, allows: Callable[[str], bool], parents: Sequence[object]) -> None:
        self._allows = allows
        self._parents = parents

    def read(self, tree: Any, depth: int = 0) -> Any:
        if type(tree) is dict:
            return self.read_named(tree, self._deeper(depth))
        if type(tree) is not list:
            return tree
        tag, *parts = tree
        if cls := COLLECTIONS.get(tag):
            return cls(self.read_each(parts, self._deeper(depth)))
        if scalar := SCALARS.get(tag):
            return scalar.join(scalar_class(tag), *self.read_each(parts, depth))
        if mapping := MAPPINGS.get(tag):
            items = self.read_each(parts, self._deeper(depth))
            return mapping(zip(items[::2], items[1::2], strict=True))
        if tag == "parent":
            return registry.parent_result(self._parents, *parts)
        if tag == "registered":
            name, data = parts
            return registry.decode_registered(name, self.read(data, self._deeper(depth)))
        return self._instance(tag, parts, depth)

    def read_each(self, trees: Iterable[Any], depth: int = 0) -> list[Any]:
        return [self.read(tree, depth) for tree in trees]

    def read_named(self, trees: dict[str, Any], depth: int = 0) -> dict[str, Any]:
        return {name: self.read(tree, depth) for name, tree in trees.items()}

    def _deeper(self, depth: int) -> int:
        if depth >= MAX_DEPTH:
            raise too_deep()
        return depth + 1

    def _instance(self, tag: str, parts: list[Any], depth: int) -> Any:
        if tag not in ("enum", "namedtuple", "dataclass"):
            raise DecodeError(f"The data has the unknown type tag {tag!r:.60}.")
        name, *parts = parts
        cls = classes.resolve(tag, name, self._allows)
        if tag == "enum":
            return classes.join_enum(cls, *self.read_each(parts, depth))
        join = classes.join_namedtuple if tag == "namedtuple" else classes.join_dataclass
        return join(cls, *[self.read_named(part, self._deeper(depth)) for part in parts])
