"""HMAC-SHA256 signatures that tie a body to its context. Imported only if there are keys."""

import hmac
from collections.abc import Sequence

from taskferry.model.errors import BadSignature, ConfigError
from taskferry.wire.frames import SIGNED, SIGNED_BODY_START


class Signer:
    __slots__ = ("_keys",)

    def __init__(self, keys: Sequence[str | bytes]) -> None:
        self._keys = [_key_bytes(key, index) for index, key in enumerate(keys)]

    def sign(self, body: bytes, context: Sequence[str]) -> bytes:
        return b"".join((SIGNED, _signature(self._keys[0], _frame(context) + body), body))

    def verify(self, blob: bytes, context: Sequence[str]) -> bytes:
        if blob[:2] != SIGNED:
            raise BadSignature(
                "The data is not signed, but this process has signing_keys. "
                "Give every process the same signing_keys."
            )
        signature, body = blob[2:SIGNED_BODY_START], blob[SIGNED_BODY_START:]
        message = _frame(context) + body
        for key in self._keys:
            if hmac.compare_digest(signature, _signature(key, message)):
                return body
        raise BadSignature(
            "The signature matches none of the signing_keys. Either the data was changed, or "
            "its key is missing here."
        )


def _key_bytes(key: object, index: int) -> bytes:
    if isinstance(key, str):
        # Secrets read from files and environments often gain a line end.
        key = key.strip().encode("utf-8", "surrogatepass")
    if not isinstance(key, bytes):
        raise ConfigError(f"signing_keys[{index}] must be str or bytes, not {type(key).__name__}.")
    if not key:
        raise ConfigError(f"signing_keys[{index}] is empty. Make one with secrets.token_hex().")
    return key


def _frame(context: Sequence[str]) -> bytes:
    """Each part follows its length, so no text can move between parts or into the body."""
    text = "taskferry1"
    for part in context:
        text += f",{len(part)}:" + part
    return text.encode("utf-8", "surrogatepass") + b"."


def _signature(key: bytes, message: bytes) -> bytes:
    return hmac.digest(key, message, "sha256").hex().encode()
