"""Calls and results as bytes, optionally compressed and signed."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from taskferry.model.errors import (
    BadSignature,
    ConfigError,
    DecodeError,
    EncodeError,
    TaskferryError,
    suggestion,
)
from taskferry.wire import frames
from taskferry.wire.codec import Reader, Refusal, Writer, too_deep
from taskferry.wire.frames import MAX_BYTES, MAX_DEPTH, PLAIN_CALL, PLAIN_VALUE
from taskferry.wire.plain import is_plain, is_too_deep

if TYPE_CHECKING:
    from taskferry.wire.signing import Signer

Call = tuple[list[Any], dict[str, Any], dict[str, str]]

_SERIALIZERS = ("json", "pickle")
_EMPTY: dict[str, Any] = {}
# Each level takes two brackets, so a body this short is within both limits.
_SHORT = 2 * MAX_DEPTH

_to_json = msgspec.json.Encoder().encode
_parse_value = msgspec.json.Decoder().decode
_parse_call = msgspec.json.Decoder(Call).decode


def _allow_nothing(module: str) -> bool:
    return False


class Sealer:
    """Packs, unpacks and signs bodies. Safe to share between threads.

    `allows(module)` says whether a module may be imported to find a class. Unpacking checks
    no signature, so pass stored bytes through `verify` first.
    """

    __slots__ = ("_allows", "_compress", "_pickles", "_signer", "signs")

    def __init__(
        self,
        *,
        keys: Sequence[str | bytes] = (),
        serializer: str = "json",
        compress: bool = False,
        allows: Callable[[str], bool] = _allow_nothing,
    ) -> None:
        if isinstance(keys, str | bytes | bytearray) or not isinstance(keys, Sequence):
            raise ConfigError(
                f"signing_keys must be a list of keys, not {type(keys).__name__}. "
                "For one key, write signing_keys=[key]."
            )
        chosen = str(serializer).strip().lower()
        if chosen not in _SERIALIZERS:
            raise ConfigError(
                f"Unknown serializer {serializer!r}. {suggestion(serializer, _SERIALIZERS)}"
            )
        if chosen == "pickle" and not keys:
            raise ConfigError(
                "serializer='pickle' would let anyone who can write to the queue run code. "
                "Set signing_keys to use it."
            )
        if not isinstance(compress, bool):
            raise ConfigError(f"compress must be True or False, not {compress!r}.")
        self._pickles = chosen == "pickle"
        self._compress = compress
        self._allows = allows
        self._signer: Signer | None = None
        self.signs = bool(keys)
        if keys:
            from taskferry.wire import signing

            self._signer = signing.Signer(keys)

    def __repr__(self) -> str:
        serializer = "pickle" if self._pickles else "json"
        return f"<Sealer {serializer} signs={self.signs} compress={self._compress}>"

    def pack_call(
        self,
        args: Sequence[object],
        kwargs: Mapping[str, object] | None,
        headers: Mapping[str, str] | None = None,
        names: Sequence[str] = (),
    ) -> bytes:
        """One call. `names` are the positional parameters' names, for error messages."""
        kwargs = _checked_kwargs(kwargs) if kwargs else _EMPTY
        headers = _checked_headers(headers) if headers else _EMPTY
        if type(args) is not tuple and type(args) is not list:
            args = list(args)
        if not self._pickles and is_plain([*args, *kwargs.values()] if kwargs else args):
            try:
                body = PLAIN_CALL + _to_json((args, kwargs, headers))
            except UnicodeEncodeError:
                pass
            else:
                if len(body) <= MAX_BYTES:
                    return frames.compress(body) if self._compress else body
                sizes = [len(_to_json(value)) for value in (*args, *kwargs.values(), headers)]
                largest = sizes.index(max(sizes))
                raise Refusal.too_large().naming(_subject(args, kwargs, names, largest))
        return self._pack_typed_call(args, kwargs, headers, names)

    def pack_each(
        self,
        items: Sequence[object],
        kwargs: Mapping[str, object] | None,
        headers: Mapping[str, str] | None = None,
    ) -> list[bytes]:
        """One call per item, with the item as the only positional argument."""
        kwargs = _checked_kwargs(kwargs) if kwargs else _EMPTY
        headers = _checked_headers(headers) if headers else _EMPTY
        if not self._pickles and is_plain([*items, *kwargs.values()]):
            try:
                head, tail = PLAIN_CALL + b"[[", b"]," + _to_json((kwargs, headers))[1:]
                bodies = [head + item + tail for item in map(_to_json, items)]
            except UnicodeEncodeError:
                pass
            else:
                if max(map(len, bodies), default=0) <= MAX_BYTES:
                    return list(map(frames.compress, bodies)) if self._compress else bodies
        bodies = []
        try:
            for item in items:
                bodies.append(self.pack_call((item,), kwargs, headers))
        except EncodeError as error:
            raise type(error)(f"Item {len(bodies)}: {error}") from error.__cause__
        return bodies

    def pack_value(self, value: object) -> bytes:
        """One result."""
        if not self._pickles and is_plain((value,)):
            try:
                body = PLAIN_VALUE + _to_json(value)
            except UnicodeEncodeError:
                pass
            else:
                if len(body) <= MAX_BYTES:
                    return frames.compress(body) if self._compress else body
                raise Refusal.too_large().naming("the result")
        try:
            if self._pickles:
                return self._finish(frames.PICKLED_VALUE + _pickle(value, in_call=False))
            return self._finish(frames.TAGGED_VALUE + _to_json(Writer(in_call=False).write(value)))
        except Refusal as refusal:
            raise refusal.naming("the result") from refusal.__cause__

    def unpack_call(self, body: bytes, parents: Sequence[object] = ()) -> Call:
        """The args, kwargs and headers, with each workflow step replaced from `parents`."""
        try:
            if len(body) <= _SHORT and body[:2] == PLAIN_CALL:
                return _parse_call(body[2:])
            header, payload = frames.split(body)
            if header == frames.PICKLED_CALL:
                args, kwargs, headers = self._unpickle(payload, parents)
                return args, kwargs, headers
            if header not in frames.CALLS:
                raise frames.unexpected(header, "call")
            args, kwargs, headers = _parse_call(payload)
            if header == frames.TAGGED_CALL:
                reader = Reader(self._allows, parents)
                return reader.read_each(args), reader.read_named(kwargs), headers
            if is_too_deep([*args, *kwargs.values()]):
                raise too_deep()
            return args, kwargs, headers
        except TaskferryError:
            raise
        except Exception as error:
            raise _undecodable(error) from error

    def unpack_value(self, body: bytes) -> Any:
        try:
            if len(body) <= _SHORT and body[:2] == PLAIN_VALUE:
                return _parse_value(body[2:])
            header, payload = frames.split(body)
            if header == frames.PICKLED_VALUE:
                return self._unpickle(payload, ())
            if header not in frames.VALUES:
                raise frames.unexpected(header, "result")
            value = _parse_value(payload)
            if header == frames.TAGGED_VALUE:
                return Reader(self._allows, ()).read(value)
            if is_too_deep([value]):
                raise too_deep()
            return value
        except TaskferryError:
            raise
        except Exception as error:
            raise _undecodable(error) from error

    def sign(self, body: bytes, *context: str) -> bytes:
        """The body, signed together with `context`, such as a job's id. As is without keys."""
        return body if self._signer is None else self._signer.sign(body, context)

    def verify(self, blob: bytes, *context: str) -> bytes:
        """The body that `sign` was given with the same context."""
        if self._signer is not None:
            return self._signer.verify(blob, context)
        if blob[:2] == frames.SIGNED:
            raise BadSignature(
                "The data is signed, but this process has no signing_keys. "
                "Give every process the same signing_keys."
            )
        return blob

    def preview(self, blob: bytes, limit: int = 2000) -> str:
        """Up to `limit` printable characters that describe a call or result. Never raises."""
        from taskferry.wire.preview import preview

        return preview(blob, limit)

    def _pack_typed_call(
        self,
        args: Sequence[object],
        kwargs: dict[str, object],
        headers: dict[str, str],
        names: Sequence[str],
    ) -> bytes:
        values = [*args, *kwargs.values()]
        done: list[object] = []
        try:
            if self._pickles:
                try:
                    payload = _pickle((list(args), kwargs, headers), in_call=True)
                except Refusal:
                    # Find the argument at fault.
                    for value in values:
                        done.append(len(_pickle(value, in_call=True)))
                    raise
                return self._finish(frames.PICKLED_CALL + payload)
            writer = Writer(in_call=True)
            for value in values:
                done.append(writer.write(value))
            named = dict(zip(kwargs, done[len(args) :], strict=True))
            return self._finish(frames.TAGGED_CALL + _to_json((done[: len(args)], named, headers)))
        except Refusal as refusal:
            # With every argument written, only their total size can be at fault.
            at = 0 if len(values) == 1 else len(done)
            raise refusal.naming(_subject(args, kwargs, names, at)) from refusal.__cause__
        except UnicodeEncodeError:
            raise EncodeError(
                "Keyword names and headers must be valid Unicode, without lone surrogates."
            ) from None

    def _finish(self, body: bytes) -> bytes:
        if len(body) > MAX_BYTES:
            raise Refusal.too_large()
        return frames.compress(body) if self._compress else body

    def _unpickle(self, payload: memoryview, parents: Sequence[object]) -> Any:
        if not self._pickles:
            raise DecodeError(
                "The data is pickled, but this process does not load pickles. "
                "Give it serializer='pickle' and the sender's signing_keys."
            )
        from taskferry.wire import pickling

        return pickling.load(payload, parents)


def _subject(
    args: Sequence[object], kwargs: Mapping[str, object], names: Sequence[str], at: int
) -> str:
    """What to call the argument at this index, counting keywords after positions."""
    labels = [repr(names[i]) if i < len(names) else i + 1 for i in range(len(args))]
    labels += map(repr, kwargs)
    return f"argument {labels[at]}" if at < len(labels) else "the call"


def _pickle(value: object, in_call: bool) -> bytes:
    from taskferry.wire import pickling

    return pickling.dump(value, in_call)


def _checked_kwargs(kwargs: Mapping[str, object]) -> dict[str, object]:
    for name in kwargs:
        if type(name) is not str:
            raise EncodeError(f"Keyword names must be plain str, but one is {name!r:.60}.")
    return kwargs if type(kwargs) is dict else dict(kwargs)


def _checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if type(name) is not str or type(value) is not str:
            raise EncodeError(f"The header {name!r:.60} must have a str name and a str value.")
    return headers if type(headers) is dict else dict(headers)


def _undecodable(error: Exception) -> DecodeError:
    if isinstance(error, RecursionError):
        return too_deep()
    return DecodeError(f"The data cannot be decoded: {type(error).__name__}: {error!s:.300}")
