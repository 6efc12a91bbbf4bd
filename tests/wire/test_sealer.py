"""Signatures, compression, damaged data and previews."""

import zlib
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from taskferry.model.errors import BadSignature, ConfigError, DecodeError
from taskferry.wire.frames import MAX_BYTES
from taskferry.wire.sealer import Sealer

plain = Sealer()
signed = Sealer(keys=["hunter2"])
pickler = Sealer(keys=["hunter2"], serializer="pickle")
BODY = plain.pack_call([1, "é"], {"x": 2})


@pytest.mark.parametrize(
    "options",
    [
        {"keys": "hunter2"},
        {"keys": b"hunter2"},
        {"keys": {"hunter2"}},
        {"keys": ["hunter2", " \n"]},
        {"keys": ["hunter2", None]},
        {"serializer": "pickle"},
        {"serializer": "yaml"},
        {"compress": "no"},
    ],
)
def test_bad_settings_are_refused_without_showing_keys(options):
    with pytest.raises(ConfigError) as caught:
        Sealer(**options)
    assert "hunter2" not in f"{caught.value} {signed!r}"


def test_the_first_key_signs_and_any_verifies():
    rotated = Sealer(keys=["new", "hunter2\n"], serializer=" JSON ")
    assert rotated.verify(signed.sign(BODY, "id"), "id") == BODY
    assert Sealer(keys=[b"new"]).verify(rotated.sign(BODY, "id"), "id") == BODY
    with pytest.raises(BadSignature, match="matches none"):
        signed.verify(rotated.sign(BODY, "id"), "id")


def test_a_signature_covers_every_byte():
    blob = signed.sign(BODY, "id")
    assert blob.decode().endswith(BODY.decode())
    for at in range(len(blob)):
        for damaged in blob[:at], blob[:at] + bytes([blob[at] ^ 1]) + blob[at + 1 :]:
            with pytest.raises(BadSignature):
                signed.verify(damaged, "id")


def test_contexts_cannot_be_confused():
    contexts = [(), ("",), ("", ""), ("ab",), ("a", "b"), ("a,1:b",), ("b", "a"), ("\ud800",)]
    assert len({signed.sign(BODY, *context) for context in contexts}) == len(contexts)


def test_both_sides_must_agree_on_signing():
    assert (plain.signs, signed.signs) == (False, True)
    assert plain.verify(plain.sign(BODY, "id"), "id") is BODY
    with pytest.raises(BadSignature, match="not signed"):
        signed.verify(BODY, "id")
    with pytest.raises(BadSignature, match="no signing_keys"):
        plain.verify(signed.sign(BODY, "id"), "id")


def test_only_a_pickle_sealer_loads_pickles():
    call, value = pickler.pack_call([1j], None), pickler.pack_value(1j)
    assert pickler.unpack_call(call) == ([1j], {}, {})
    assert pickler.unpack_value(value) == 1j
    assert pickler.unpack_call(BODY) == plain.unpack_call(BODY)
    for unpack, body in (signed.unpack_call, call), (signed.unpack_value, value):
        with pytest.raises(DecodeError, match="does not load pickles"):
            unpack(body)


@pytest.mark.parametrize("value", ["a" * 10_000, ("a" * 10_000,)], ids=["plain", "tagged"])
def test_any_sealer_reads_compressed_bodies(value):
    packer = Sealer(compress=True)
    call, result = packer.pack_call([value], None), packer.pack_value(value)
    assert len(call) < 500 > len(result)
    assert packer.pack_each([value], None) == [call]
    assert plain.unpack_call(call)[0] == [plain.unpack_value(result)] == [value]
    assert packer.pack_call([1, "é"], {"x": 2}) == BODY


DAMAGED = [
    (b"", "not a Taskferry"),
    (b"2j1", "version 2.*Upgrade"),
    (b"1j{", "cannot be decoded"),
    (b'1j"\xff"', "cannot be decoded"),
    (b"1j" + b"9" * 5000, "cannot be decoded"),
    (b"1j" + b"[" * 101 + b"]" * 101, "100 levels"),
    (b"1j" + b"[" * 100_000, "100 levels"),
    (b"1t" + b'{"a":' * 101 + b"1" + b"}" * 101, "100 levels"),
    (b"1t[]", "cannot be decoded"),
    (b'1t["eval","1"]', "unknown type tag"),
    (b'1t["set",["list"]]', "unhashable"),
    (b'1t["bytes",1000000000000]', "cannot be decoded"),
    (b'1t["ZoneInfo","../a"]', "cannot be decoded"),
    (b'1t["parent",-1]', "parent -1"),
    (b"1zjunk", "cannot be decoded"),
    (b"1z" + zlib.compress(b"1j12")[:-1], "cut short"),
    (b"1z" + zlib.compress(b"1z" + zlib.compress(b"1j1")), "not a Taskferry"),
    (b"1z" + zlib.compress(b"1j1" + b" " * MAX_BYTES, 1), "16 MiB"),
    (BODY, "not a Taskferry result"),
]


@pytest.mark.parametrize(("body", "message"), DAMAGED, ids=range(len(DAMAGED)))
def test_damaged_results_raise_decode_error(body, message):
    with pytest.raises(DecodeError, match=message):
        plain.unpack_value(body)
    assert len(plain.preview(body, 50)) <= 50


@pytest.mark.parametrize(
    "body",
    [
        b"1j1",
        b"1J[]",
        b"1J[{},[],{}]",
        b'1J[[],{},{"h":1}]',
        b"1J[%b,{},{}]" % (b"[" * 102 + b"]" * 102),
    ],
    ids=range(5),
)
def test_damaged_calls_raise_decode_error(body):
    with pytest.raises(DecodeError):
        plain.unpack_call(body)


def test_previews_read_like_python():
    assert plain.preview(signed.sign(BODY, "id")) == "1, 'é', x=2"
    value = [(1,), {2}, set(), {3: b"a"}, {"k": None}, float("inf"), Decimal("1.5")]
    assert plain.preview(plain.pack_value(value)) == repr(value)
    moment = plain.pack_value(datetime(2020, 1, 2, tzinfo=UTC))
    assert plain.preview(moment) == "datetime('2020-01-02T00:00:00', UTC)"
    assert plain.preview(b'1t["dataclass","shop:Order",{"id":1},{}]') == "Order(id=1)"
    assert pickler.preview(pickler.pack_value(1)).startswith("<pickle, ")
    assert plain.preview(b"junk") == "<unreadable, 4 bytes>"


def test_previews_are_bounded_and_printable():
    assert plain.preview(Sealer(compress=True).pack_value(["a" * 10_000]), 6) == "['aaa…"
    assert plain.preview(plain.pack_call([], {"\x1b[2J": "\n"})) == r"\x1b[2J='\n'"
