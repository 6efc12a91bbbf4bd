"""Values come back equal and of the same type, or are refused by name."""

import io
import json
import sys
from collections import OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import Enum, Flag, IntEnum, IntFlag, StrEnum
from functools import cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from taskferry import register_type
from taskferry.model.errors import (
    BackendError,
    ConfigError,
    DecodeError,
    EncodeError,
    PayloadTooLarge,
)
from taskferry.wire import registry
from taskferry.wire.frames import MAX_BYTES
from taskferry.wire.sealer import Sealer

sealer = Sealer()
pickler = Sealer(keys=["key"], serializer="pickle")
both = pytest.mark.parametrize("sealer", [sealer, pickler], ids=["json", "pickle"])
quick = settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
T = TypeVar("T")
constructed = []

Level = IntEnum("Level", "LOW HIGH")
Mode = StrEnum("Mode", "FAST")
Access = Flag("Access", "READ WRITE")
Bits = IntFlag("Bits", "A B")
Pair = namedtuple("Pair", "left right")


class Point(NamedTuple):
    x: object
    y: object = 0


@dataclass(frozen=True, slots=True)
class Frozen:
    item: object
    extra: int = 7


@dataclass
class Order(Generic[T]):
    class Status(Enum):
        OPEN = ("any", "value")

    lines: object
    tags: list = field(default_factory=list)
    count: int = field(init=False)

    def __post_init__(self):
        constructed.append(self)
        self.count = len(self.lines)
        self.note = "not a field"

    @cached_property
    def cached(self):
        return object()


@dataclass
class Failure(Exception):
    code: int


@dataclass(eq=False)
class Unique:
    pass


class Text(str):
    pass


class Zone(tzinfo):
    pass


class Row:
    def __init__(self, id):
        self.id = id


class SubRow(Row):
    pass


@dataclass(frozen=True)
class Step:
    index: int

    def __taskferry_parent__(self):
        return self.index


@pytest.fixture(autouse=True)
def private_registry(monkeypatch):
    monkeypatch.setattr(registry, "_by_class", {})
    monkeypatch.setattr(registry, "_by_name", {})


def shape(value):
    """Tells apart what == does not: types, -0.0, fold, zones, Decimal exponents and order."""
    if isinstance(value, dict):
        return type(value), [(shape(key), shape(item)) for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return type(value), sorted(repr(shape(item)) for item in value)
    if isinstance(value, list | tuple):
        return type(value), list(map(shape, value))
    if isinstance(value, Frozen):
        return Frozen, shape(value.item)
    return type(value), hex(value) if type(value) is int else repr(value)


def assert_survives(value):
    args, kwargs, headers = sealer.unpack_call(sealer.pack_call([value], {"k": value}, {"h": "é"}))
    each = sealer.unpack_call(sealer.pack_each([value], None)[0])[0]
    result = sealer.unpack_value(sealer.pack_value(value))
    assert list(map(shape, [*args, kwargs["k"], *each, result])) == [shape(value)] * 4
    assert headers == {"h": "é"}


def nested(levels, wrap=lambda inner: [inner]):
    value = 0
    for _ in range(levels):
        value = wrap(value)
    return value


zones = st.sampled_from(
    [None, UTC, ZoneInfo("Europe/Paris"), timezone(-timedelta(seconds=1, microseconds=1), "odd")]
)
texts = st.text(st.sampled_from('a"\\\0é😀\ud800\udc00'), max_size=4)
json_leaves = st.none() | st.booleans() | st.integers() | st.floats() | texts
leaves = st.one_of(
    json_leaves,
    st.binary(),
    st.dates(),
    st.datetimes(timezones=zones),
    st.times(timezones=zones),
    st.timedeltas(),
    st.decimals(allow_nan=False),
    st.uuids(),
    st.sampled_from([*Level, *Mode, *Access]),
)
values = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner),
        st.lists(inner).map(tuple),
        st.sets(leaves, max_size=3),
        st.frozensets(leaves, max_size=3),
        st.dictionaries(leaves, inner, max_size=3),
        st.dictionaries(texts, inner, max_size=3),
        st.builds(Point, inner, inner),
        st.builds(Frozen, inner),
    ),
    max_leaves=8,
)


@quick
@given(values)
def test_any_supported_value_survives(value):
    assert_survives(value)
    body = sealer.pack_value(value)
    json.loads(body[2:].decode(), parse_constant=pytest.fail)
    assert not sealer.preview(body).startswith("<unreadable")


@quick
@given(json_leaves, json_leaves | leaves)
def test_one_odd_value_among_many_survives(common, odd):
    assert_survives([common] * 60 + [odd])
    assert_survives([{"k": common}] * 60 + [{odd: 1}])


EDGES = [
    [-0.0, 1.0, 1e22, 5e-324, 2**64 - 1, -(2**64) + 1, -(2**63) - 1],
    [2**70, -(10**5000), float("nan"), float("-inf")],
    [1e308] * 60,
    [10**5000] * 60,
    [float("inf")] * 60,
    [Level.LOW] * 60,
    [{Mode.FAST: 1}] * 60,
    {"\ud800": "\ud83d\ude00"},
    (["tuple", 1], {"list": ["parent", 0]}, ["list"], []),
    {1: "int", "1": "str", None: 0, (1, 2): 0},
    OrderedDict(b=1, a=2),
    [bytearray(b"\xff"), Decimal("1.10"), Decimal("-0"), Decimal("sNaN")],
    [datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")), time(1, fold=1)],
    [Path("/a b"), PurePosixPath("."), PureWindowsPath("c:/a")],
    [Access(0), Access.READ | Access.WRITE, ~Bits.A, Bits(64), Order.Status.OPEN],
    [Pair(1, Point((2,))), Order([Frozen(Order("ab"))])],
    nested(100),
    nested(99, lambda inner: {"k": inner or [b"leaf"]}),
]


@pytest.mark.parametrize("value", EDGES, ids=range(len(EDGES)))
def test_edge_values_survive(value):
    assert_survives(value)


def test_plain_values_are_stored_as_ordinary_json():
    assert sealer.pack_call((1, ["a"]), {"x": None}) == b'1J[[1,["a"]],{"x":null},{}]'
    rows = [{"id": n, "tags": ["a"]} for n in range(100)]
    assert json.loads(sealer.pack_value(rows)[2:]) == rows


@both
@pytest.mark.parametrize("items", [[], [1, "a", [2]], [1, (2,), "\ud800"]])
def test_pack_each_agrees_with_pack_call(sealer, items):
    expected = [sealer.pack_call([item], {"k": 1}, {"h": "v"}) for item in items]
    assert sealer.pack_each(items, {"k": 1}, {"h": "v"}) == expected


def test_dataclass_keeps_its_state_without_running_constructors():
    order = Order[int]("abc")
    order.count = 9
    assert order.cached
    constructed.clear()
    copy = sealer.unpack_value(sealer.pack_value(order))
    assert vars(copy) == {"lines": "abc", "tags": [], "count": 9, "note": "not a field"}
    assert not constructed


def test_stored_fields_must_fit_the_class():
    def load(tag, name, *parts):
        return sealer.unpack_value(b"1t" + json.dumps([tag, f"{__name__}:{name}", *parts]).encode())

    assert load("dataclass", "Frozen", {"item": 1}, {}) == Frozen(1, 7)
    assert load("dataclass", "Order", {"lines": 1}, {}).tags == []
    assert load("namedtuple", "Point", {"x": 1}) == Point(1, 0)
    with pytest.raises(DecodeError, match=r"\['item', 'old'\]"):
        load("dataclass", "Frozen", {"old": 1}, {})
    with pytest.raises(DecodeError, match=r"\['x'\]"):
        load("namedtuple", "Point", {})
    with pytest.raises(DecodeError, match="no member 'GONE'"):
        load("enum", "Level", "GONE")
    for tag, name in [("enum", "Point"), ("dataclass", "Row"), ("dataclass", "sys.flags")]:
        with pytest.raises(DecodeError, match=f"No {tag} is defined"):
            load(tag, name, {}, {})


def test_only_allowed_modules_are_imported(tmp_path, monkeypatch, request):
    (tmp_path / "wire_shop.py").write_text(
        "import enum\nSize = enum.Enum('Size', 'S')\nAlias = Size"
    )
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: sys.modules.pop("wire_shop", None))
    body = b'1t["enum","wire_shop:Size","S"]'
    with pytest.raises(DecodeError, match="allowed_modules"):
        sealer.unpack_value(body)
    assert sealer.preview(body) == "Size.S"
    assert "wire_shop" not in sys.modules
    assert Sealer(allows="wire_shop".__eq__).unpack_value(body).name == "S"
    with pytest.raises(DecodeError, match="No enum"):
        sealer.unpack_value(body.replace(b"Size", b"Alias"))


UTC_FILE = (b"TZif" + bytes(32) + b"\0\0\0\1\0\0\0\4") + bytes(6) + b"UTC\0"


@pytest.mark.parametrize(
    "value",
    [
        object(),
        print,
        Text("a"),
        defaultdict(list),
        memoryview(b""),
        Point,
        Failure(1),
        Unique(),
        make_dataclass("Local", [])(),
        namedtuple("Pair", "other")(1),
        datetime(2020, 1, 1, tzinfo=Zone()),
        ZoneInfo.from_file(io.BytesIO(UTC_FILE)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_refusal_names_the_argument_and_the_path(value):
    with pytest.raises(EncodeError, match=r"argument 'b' at \['k'\]\[1\]\.item: "):
        sealer.pack_call([1, {"k": [0, Frozen(value)]}], None, names=["a", "b"])


@both
def test_refusal_names_positions_keywords_items_and_results(sealer):
    bad = (n for n in ())
    with pytest.raises(EncodeError, match="argument 2:"):
        sealer.pack_call([1, bad], None)
    with pytest.raises(EncodeError, match="argument 'k':"):
        sealer.pack_call([1], {"k": bad})
    with pytest.raises(EncodeError, match="Item 2:"):
        sealer.pack_each([1, 2, bad], None)
    with pytest.raises(EncodeError, match="the result"):
        sealer.pack_value(bad)


@pytest.mark.parametrize(
    ("kwargs", "headers"),
    [({1: 1}, {}), ({"\ud800": 1}, {}), ({}, {"h": 1}), ({}, {"h": "\ud800"})],
)
def test_keywords_and_headers_must_be_text(kwargs, headers):
    with pytest.raises(EncodeError):
        sealer.pack_call([], kwargs, headers)
    with pytest.raises(EncodeError):
        sealer.pack_each([1], kwargs, headers)


def test_deep_and_cyclic_values_are_refused():
    cycle = []
    cycle += cycle, cycle
    for value in nested(101), nested(101, Frozen), nested(100, lambda v: [v or []]), cycle:
        with pytest.raises(EncodeError, match="100 levels"):
            sealer.pack_value(value)


def test_oversized_values_are_refused():
    megabyte = "x" * 2**20
    for value in [
        megabyte * 16,
        "\0" * (3 * 2**20),
        bytes(13 * 2**20),
        [megabyte] * 100_000,
        [{megabyte: 0}] * 100_000,
        [[0] * 1000] * 100_000,
        nested(60, lambda inner: [inner, inner]),
        nested(60, lambda inner: Point(inner, inner)),
    ]:
        with pytest.raises(PayloadTooLarge, match=r"argument 'data'.*16 MiB"):
            Sealer(compress=True).pack_call([value], None, names=["data"])
    with pytest.raises(PayloadTooLarge):
        pickler.pack_value(megabyte * 17)
    with pytest.raises(PayloadTooLarge, match="argument 'k'"):
        sealer.pack_call([1], {"k": "\0" * (3 * 2**20), "other": 2})
    with pytest.raises(PayloadTooLarge, match="the result"):
        sealer.pack_value("\0" * (3 * 2**20))
    with pytest.raises(PayloadTooLarge, match="Item 1"):
        sealer.pack_each(["", "\0" * (3 * 2**20)], None)


def test_the_largest_value_fits():
    value = "x" * (MAX_BYTES - 4)
    assert sealer.unpack_value(sealer.pack_value(value)) == value


@both
def test_steps_become_parent_results(sealer):
    body = sealer.pack_call([Step(1)], {"k": [Frozen({"deep": Step(0)})]})
    assert sealer.unpack_call(body, ["a", None]) == ([None], {"k": [Frozen({"deep": "a"})]}, {})
    with pytest.raises(DecodeError, match="parent 1"):
        sealer.unpack_call(body, ["a"])
    with pytest.raises(EncodeError, match="not a result"):
        sealer.pack_value(Step(0))


@both
def test_registered_types(sealer):
    def fetch(key):
        if key == (0,):
            raise BackendError("down")
        return {(1,): "fetched"}[key]

    register_type(Row, encode=lambda row: (row.id,), decode=fetch, name="row", subclasses=True)
    body = sealer.pack_value([SubRow(1)])
    assert sealer.unpack_value(body) == ["fetched"]
    with pytest.raises(DecodeError, match=r"row: KeyError: \(2,\)"):
        sealer.unpack_value(sealer.pack_value(Row(2)))
    with pytest.raises(BackendError):
        sealer.unpack_value(sealer.pack_value(Row(0)))
    with pytest.raises(DecodeError, match="register_type"):
        sealer.unpack_value(body.replace(b"row", b"new"))


def test_registration_is_exact_and_checked():
    register_type(Row, encode=lambda row: 1 / row.id, decode=Row, name="row")
    with pytest.raises(EncodeError, match="SubRow is not supported"):
        sealer.pack_value(SubRow(1))
    with pytest.raises(EncodeError, match="division by zero"):
        sealer.pack_value(Row(0))
    for cls, name in [(Text, "row"), (str, None), (Row(1), None), (Text, "")]:
        with pytest.raises(ConfigError):
            register_type(cls, encode=str, decode=str, name=name)
