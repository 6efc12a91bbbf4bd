"""Enums, named tuples and dataclasses: found by name, and rebuilt without their constructors."""

from collections.abc import Callable, Collection
from enum import Enum, Flag
from functools import cached_property
from importlib import import_module
from types import BuiltinFunctionType, MemberDescriptorType
from typing import Any

from taskferry.model.errors import DecodeError
from taskferry.model.names import loaded_module, qualified_name


def class_tag(cls: type) -> str | None:
    """Which of the three kinds of class this is, if any."""
    if issubclass(cls, Enum):
        return "enum"
    if issubclass(cls, tuple):
        return "namedtuple" if hasattr(cls, "_fields") and hasattr(cls, "_make") else None
    # A base written in C, such as list or Exception, keeps state outside the attributes.
    if hasattr(cls, "__dataclass_fields__") and not any(
        isinstance(vars(base).get("__new__"), BuiltinFunctionType) for base in cls.__mro__[:-1]
    ):
        return "dataclass"
    return None


def lookup(name: str) -> type | None:
    """The class defined under this name in a module that is already imported."""
    module, _, path = name.partition(":")
    found: Any = loaded_module(module)
    for part in path.split("."):
        # Not getattr: a module's __getattr__ may import, and a lazy proxy may run anything.
        found = getattr(found, "__dict__", {}).get(part)
        if not issubclass(type(found), type):
            return None
    return found if qualified_name(found) == name else None


def resolve(tag: str, name: str, allows: Callable[[str], bool]) -> Any:
    module = name.partition(":")[0]
    if loaded_module(module) is None:
        if not all(map(str.isidentifier, module.split("."))) or not allows(module):
            raise DecodeError(
                f"The type {name!r:.200} is in a module that this process has not imported. "
                "Import it in the app, or add it to allowed_modules."
            )
        import_module(module)
    cls = lookup(name)
    if cls is None or class_tag(cls) != tag:
        raise DecodeError(f"No {tag} is defined as {name!r:.200}. Was it moved or renamed?")
    return cls


def split_enum(member: Any) -> str | int:
    if isinstance(member, Flag):
        return member._value_
    if type(member).__members__.get(member._name_) is not member:
        raise ValueError("it is not one of the enum's declared members")
    return str(member._name_)


def join_enum(cls: Any, key: Any) -> Any:
    if issubclass(cls, Flag):
        if type(key) is int and isinstance(member := cls(key), cls) and member._value_ == key:
            return member
    elif key in cls.__members__:
        return cls.__members__[key]
    raise DecodeError(f"The enum {qualified_name(cls)} has no member {key!r:.100}.")


def split_namedtuple(value: Any) -> dict[str, Any]:
    if getattr(value, "__dict__", None):
        raise ValueError("it has attributes besides its fields")
    return dict(zip(value._fields, tuple.__iter__(value), strict=True))


def join_namedtuple(cls: Any, fields: dict[str, Any]) -> Any:
    fields = cls._field_defaults | fields
    _check_fields(cls, fields.keys() ^ cls._fields)
    return tuple.__new__(cls, [fields[name] for name in cls._fields])


def split_dataclass(value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields, and other attributes such as those set by `__post_init__`."""
    cls = type(value)
    if not any("__eq__" in vars(base) for base in cls.__mro__[:-1]):
        raise ValueError("with eq=False no copy is equal to it")
    state: Any = object.__getstate__(value) or {}
    if type(state) is tuple:
        state = (state[0] or {}) | state[1]
    fields, others = {}, {}
    for name, item in state.items():
        if name in cls.__dataclass_fields__:
            fields[name] = item
        elif _is_state(cls, name):
            others[name] = item
    return fields, others


def join_dataclass(cls: Any, fields: dict[str, Any], others: dict[str, Any]) -> Any:
    import dataclasses

    wrong = fields.keys() - cls.__dataclass_fields__.keys()
    wrong.update(name for name in others if not _is_state(cls, name))
    state = others | fields
    for field in dataclasses.fields(cls):
        if field.name in state or not field.init:
            continue
        # Either the class gained this field after the value was stored, or a descriptor serves it.
        if field.default_factory is not dataclasses.MISSING:
            state[field.name] = field.default_factory()
        elif field.default is dataclasses.MISSING:
            wrong.add(field.name)
        elif _slot(cls, field.name):
            state[field.name] = field.default
    _check_fields(cls, wrong)
    value = object.__new__(cls)
    for name, item in state.items():
        if slot := _slot(cls, name):
            slot.__set__(value, item)
        else:
            vars(value)[name] = item
    return value


def _slot(cls: type, name: str) -> MemberDescriptorType | None:
    found = getattr(cls, name, None)
    return found if type(found) is MemberDescriptorType else None


def _is_state(cls: type, name: str) -> bool:
    """Caches and typing's bookkeeping are not worth sending."""
    return name != "__orig_class__" and not isinstance(getattr(cls, name, None), cached_property)


def _check_fields(cls: type, wrong: Collection[str]) -> None:
    if wrong:
        raise DecodeError(
            f"The stored fields do not fit {qualified_name(cls)}: {sorted(wrong)!r:.200} are "
            "missing or unknown. Keep old fields, and give new ones defaults, until old jobs end."
        )
