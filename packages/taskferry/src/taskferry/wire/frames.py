"""The outside of a body: a version byte, a kind byte, then the payload.

Kinds are upper case for calls and lower case for single values. A compressed or signed body
holds another whole body as its payload.
"""

from taskferry.model.errors import DecodeError

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100
SIZE_LIMIT = f"the limit of {MAX_BYTES >> 20} MiB"

PLAIN_CALL, TAGGED_CALL, PICKLED_CALL = CALLS = b"1J", b"1T", b"1P"
PLAIN_VALUE, TAGGED_VALUE, PICKLED_VALUE = VALUES = b"1j", b"1t", b"1p"
COMPRESSED = b"1z"
SIGNED = b"1s"
SIGNED_BODY_START = len(SIGNED) + 64  # After a SHA-256 digest in hex.

_WORTH_COMPRESSING = 512


def compress(body: bytes) -> bytes:
    """The compressed body, or the body itself where that gains nothing."""
    if len(body) < _WORTH_COMPRESSING:
        return body
    import zlib

    return min(body, COMPRESSED + zlib.compress(body, 1), key=len)


def split(body: bytes) -> tuple[bytes, memoryview]:
    """The header and the payload, decompressed."""
    if body[:2] == COMPRESSED:
        body = _decompress(body)
    if len(body) > MAX_BYTES:
        raise DecodeError(f"The data is past {SIZE_LIMIT}.")
    return body[:2], memoryview(body)[2:]


def _decompress(body: bytes) -> bytes:
    import zlib

    stream = zlib.decompressobj()
    inner = stream.decompress(memoryview(body)[2:], MAX_BYTES + 1)
    if len(inner) <= MAX_BYTES and (stream.unused_data or not stream.eof):
        raise DecodeError("The compressed data is cut short or damaged.")
    return inner


def unexpected(header: bytes, wanted: str) -> DecodeError:
    """Why a body with this header is not the call or result that was wanted."""
    if b"2" <= header[:1] <= b"9":
        return DecodeError(
            f"The data has format version {header[:1].decode()}, but this process reads "
            "version 1. Upgrade Taskferry here."
        )
    return DecodeError(f"The data is not a Taskferry {wanted}: it starts with {header!r}.")
