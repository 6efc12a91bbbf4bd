"""From typed text to a task's arguments, guided by its annotations where it can be imported."""

import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, Flag
from pathlib import PurePath
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import msgspec

from taskferry.cli.spelling import SCALARS, Spelling, read_scalar
from taskferry.model.errors import InvalidArguments
from taskferry.run.target import PARENT_RESULTS, Target

Call = tuple[list[Any], dict[str, Any]]

_Parameter = inspect.Parameter


class Parameters:
    """What a task takes. Without a target, it takes anything, of any type."""

    def __init__(self, target: Target | None) -> None:
        self.target = target
        found = list(target.signature.parameters.values()) if target else []
        kinds = {each.name: _kind(each, target) for each in found if target}
        self.named = {
            each.name: each
            for each in found
            if each.kind in (_Parameter.POSITIONAL_OR_KEYWORD, _Parameter.KEYWORD_ONLY)
            and each.name != PARENT_RESULTS
        }
        rest: dict[object, Any] = {each.kind: kinds[each.name] for each in found}
        self.takes_any_name = not target or _Parameter.VAR_KEYWORD in rest
        self._kinds: dict[str | int, Any] = {name: kinds[name] for name in self.named}
        self._kinds |= {
            at: kinds[name] for at, name in enumerate(target.positional if target else ())
        }
        self._other_names = rest.get(_Parameter.VAR_KEYWORD, Any)
        self._other_places = rest.get(_Parameter.VAR_POSITIONAL, Any)

    def kind(self, key: str | int) -> Any:
        """The type of the parameter with this name or position, or `Any`."""
        other = self._other_names if isinstance(key, str) else self._other_places
        return self._kinds.get(key, other)

    def has_default(self, name: str) -> bool:
        return name in self.named and self.named[name].default is not _Parameter.empty

    def match(self, heading: str) -> str | None:
        """The parameter that a heading such as "First Name" stands for."""
        if heading in self.named:
            return heading
        found = [name for name in self.named if _squeezed(name) == _squeezed(heading)]
        return found[0] if len(found) == 1 else None

    def read_words(self, args: Sequence[str], params: Mapping[str, str]) -> Call:
        """A call from the command line."""
        for word, place in zip(args, self.target.positional if self.target else (), strict=False):
            name, equals, _ = word.partition("=")
            if equals and name in self.named and place in self.named:
                raise InvalidArguments(
                    f"To set {name}, put -p before {name}=. To pass that whole text as {place}, "
                    f"write -p {place}={name}=..."
                )

        def read(key: str | int, text: str) -> Any:
            try:
                return text_reader(self.kind(key), Spelling())(text)
            except ValueError as error:
                raise InvalidArguments(f"Cannot read {describe(key)}: {error}") from None

        return (
            [read(at, text) for at, text in enumerate(args)],
            {name: read(name, text) for name, text in params.items()},
        )

    def read_value(self, key: str | int, value: Any) -> Any:
        """An argument from JSON."""
        kind = self.kind(key)
        try:
            return from_json(value, kind, text_reader(kind, Spelling()))
        except ValueError as error:
            raise InvalidArguments(f"Cannot read {describe(key)}: {error}") from None


def describe(key: str | int) -> str:
    return f"argument {key + 1}" if isinstance(key, int) else key


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _kind(parameter: inspect.Parameter, target: Target) -> Any:
    if parameter.annotation is _Parameter.empty:
        return str if isinstance(parameter.default, str) else Any
    # One at a time, since another may name a type that only a type checker imports.
    holder = SimpleNamespace(__annotations__={"kind": parameter.annotation})
    scope = getattr(inspect.unwrap(target.function), "__globals__", {})
    try:
        kind = get_type_hints(holder, scope)["kind"]
    except Exception:
        return Any
    return Any if kind is object else kind


def without_none(kind: Any) -> Any:
    """`X` for `X | None`."""
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else ()
    others = [each for each in members if each is not NoneType]
    return others[0] if len(others) == 1 else kind


def text_reader(kind: Any, spelling: Spelling) -> Callable[[str], Any]:
    """Reads text as a value of this type. With no type, it is JSON if it reads as JSON."""
    bare = without_none(kind)
    scalar, choices = bare in SCALARS, _choices(bare)

    def read(text: str) -> Any:
        if bare is not kind and text.strip().lower() in ("null", "none"):
            return None
        if scalar:
            return read_scalar(text, bare, spelling)
        if choices:
            return _choose(text, choices)
        try:
            return fit(read_json(text.lower() if text.lower() in ("true", "false") else text), kind)
        except ValueError:
            if text.startswith(("[", "{")) and kind is not Any:
                raise
            return fit(text, kind)

    return str if bare is str else read


def _choices(kind: Any) -> dict[str, Any]:
    """The members of an enum or a `Literal`, under each way to write them."""
    if get_origin(kind) is Literal:
        return {str(getattr(each, "value", each)): each for each in get_args(kind)}
    if isinstance(kind, type) and issubclass(kind, Enum) and not issubclass(kind, Flag):
        return {**kind.__members__, **{str(each.value): each for each in kind}}
    return {}


def _choose(text: str, choices: Mapping[str, Any]) -> Any:
    if text in choices:
        return choices[text]
    found = {each for key, each in choices.items() if key.casefold() == text.strip().casefold()}
    if len(found) != 1:
        raise ValueError(f"{text!r:.80} is not one of: {', '.join(choices)}.")
    return found.pop()


def read_json(text: str) -> Any:
    try:
        return _decoder.decode(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, " * ("\n" in text) + f"column {error.colno}"
        raise ValueError(f"not JSON: {error.msg}, at {place}.") from None
    except RecursionError:
        raise ValueError("it is nested too deeply.") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice.")
    return found


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON.")


_decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_constant=_refuse)


def from_json(value: Any, kind: Any, read_text: Callable[[str], Any]) -> Any:
    # JSON has no dates or decimals, and exports often quote their numbers.
    quoted = type(value) is str and without_none(kind) in SCALARS
    return read_text(value) if quoted else fit(value, kind)


def fit(value: Any, kind: Any) -> Any:
    """A JSON value as the annotated type: text becomes a date, an object a dataclass."""
    if kind is Any or type(value) is kind:
        return value
    # Data frames write a column of whole numbers as 12.0 once it has a gap.
    if type(value) is float and without_none(kind) is int and abs(value) < 2**53:
        value = int(value) if value.is_integer() else value
    try:
        return msgspec.convert(value, kind, dec_hook=_path)
    except msgspec.ValidationError as error:
        hint = ' Write a list as JSON: ["a", "b"].' * ("Expected `array`" in str(error))
        raise ValueError(f"{value!r:.80} does not fit: {error}.{hint}") from None
    except (TypeError, NameError):
        # An annotation that msgspec cannot follow says nothing against the value.
        return value


def _path(kind: type, value: Any) -> Any:
    return kind(value) if issubclass(kind, PurePath) else value
