"""Standard library types as a few simple parts, and back. Imports each only when it is met."""

import sys
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple


class Scalar(NamedTuple):
    module: str
    split: Callable[[Any], tuple[object, ...]]
    join: Callable[..., object]  # Takes the class, then the parts.


def _to_base64(data: bytes) -> tuple[str]:
    return (b2a_base64(data, newline=False).decode(),)


def _from_base64(cls: Any, text: str) -> Any:
    return cls(a2b_base64(text, strict_mode=True))


def _from_text(cls: Any, text: object) -> Any:
    if type(text) is not str:
        raise TypeError(f"a {cls.__name__} is stored as text")
    return cls(text)


def _split_clock(value: Any) -> tuple[object, ...]:
    if value.tzinfo is None:
        return value.isoformat(), None, value.fold
    return value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold


def _join_clock(cls: Any, text: str, zone: object, fold: int) -> Any:
    return cls.fromisoformat(text).replace(tzinfo=zone, fold=fold)


def _split_timezone(zone: Any) -> tuple[object, ...]:
    return () if zone is type(zone).utc else zone.__getinitargs__()


def _split_zone_info(zone: Any) -> tuple[str]:
    if zone.key is None:
        raise ValueError("a ZoneInfo read from a file has no name, so use ZoneInfo(key)")
    return (zone.key,)


def _as_text(module: str) -> Scalar:
    return Scalar(module, lambda value: (str(value),), _from_text)


# Each tag is the name of the class in its module. The first three serve only the values
# that JSON cannot hold: lone surrogates, huge integers, NaN and the infinities.
SCALARS = {
    "str": Scalar(
        "builtins",
        lambda text: _to_base64(text.encode("utf-8", "surrogatepass")),
        lambda cls, text: cls(_from_base64(bytes, text), "utf-8", "surrogatepass"),
    ),
    "int": Scalar("builtins", lambda number: (hex(number),), lambda cls, text: cls(text, 16)),
    "float": _as_text("builtins"),
    "bytes": Scalar("builtins", _to_base64, _from_base64),
    "bytearray": Scalar("builtins", _to_base64, _from_base64),
    "date": Scalar(
        "datetime", lambda day: (day.isoformat(),), lambda cls, text: cls.fromisoformat(text)
    ),
    "datetime": Scalar("datetime", _split_clock, _join_clock),
    "time": Scalar("datetime", _split_clock, _join_clock),
    "timedelta": Scalar(
        "datetime",
        lambda span: (span.days, span.seconds, span.microseconds),
        lambda cls, *parts: cls(*parts),
    ),
    "timezone": Scalar(
        "datetime", _split_timezone, lambda cls, *parts: cls(*parts) if parts else cls.utc
    ),
    "ZoneInfo": Scalar("zoneinfo", _split_zone_info, _from_text),
    "Decimal": _as_text("decimal"),
    "UUID": _as_text("uuid"),
    "PosixPath": _as_text("pathlib"),
    "WindowsPath": _as_text("pathlib"),
    "PurePosixPath": _as_text("pathlib"),
    "PureWindowsPath": _as_text("pathlib"),
}


def is_scalar(cls: type) -> bool:
    scalar = SCALARS.get(cls.__name__)
    return scalar is not None and getattr(sys.modules.get(scalar.module), cls.__name__, None) is cls


@cache
def scalar_class(tag: str) -> Any:
    return getattr(import_module(SCALARS[tag].module), tag)
