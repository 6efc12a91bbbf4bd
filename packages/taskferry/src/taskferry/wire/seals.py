"""What each signature covers, so that no sealed value can stand in for another."""

from typing import Any

from taskferry.model import ids
from taskferry.model.errors import DecodeError, EncodeError
from taskferry.wire.sealer import Sealer


def _text(id: int | str) -> str:
    return id if isinstance(id, str) else ids.show(id)


def seal_job(sealer: Sealer, body: bytes, id: int | str, task: str, policy: str) -> bytes:
    return sealer.sign(body, "job", _text(id), task, policy) if sealer.signs else body


def open_job(sealer: Sealer, blob: bytes, id: int | str, task: str, policy: str) -> bytes:
    if not sealer.signs:
        return sealer.verify(blob)
    return sealer.verify(blob, "job", _text(id), task, policy)


def seal_result(sealer: Sealer, value: object, id: int | str) -> bytes:
    try:
        body = sealer.pack_value(value)
    except EncodeError as error:
        raise type(error)(f"The task ran, but its result cannot be stored. {error}") from None
    return sealer.sign(body, "result", _text(id)) if sealer.signs else body


def open_result(sealer: Sealer, blob: bytes | None, id: int | str) -> Any:
    if blob is None:
        raise DecodeError(f"The result of job {_text(id)} is no longer stored.")
    body = sealer.verify(blob, "result", _text(id)) if sealer.signs else sealer.verify(blob)
    return sealer.unpack_value(body)
