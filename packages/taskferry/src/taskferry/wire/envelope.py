"""What an engine carries: a whole job, or a ticket for one that waits in a store."""

import base64

import msgspec

from taskferry.model.errors import DecodeError

VERSION = 1


class Envelope(msgspec.Struct, frozen=True, tag="job", omit_defaults=True):
    """A job. Its signature, if any, is inside the payload and covers id, task and policy."""

    version: int
    id: str
    task: str
    queue: str
    text: str | None = None
    binary: str | None = None
    policy: str = ""
    expires_at: float | None = None
    label: str | None = None

    @property
    def payload(self) -> bytes:
        try:
            return self.text.encode() if self.text else base64.b64decode(self.binary or "")
        except ValueError as error:
            raise DecodeError(f"The message's payload is damaged: {error}") from None


class Ticket(msgspec.Struct, frozen=True, tag="ticket"):
    """Says "run what is next on this queue of this store", so a copy or a loss is harmless."""

    version: int
    store: str
    queue: str
    number: int = 0


_decoder: msgspec.json.Decoder[Envelope | Ticket] = msgspec.json.Decoder(Envelope | Ticket)


def wrap_job(
    id: str,
    task: str,
    queue: str,
    payload: bytes,
    policy: str,
    expires_at: float | None,
    label: str | None,
) -> str:
    """An envelope as ASCII text, which every engine carries unchanged."""
    if payload.isascii():
        text, binary = payload.decode(), None
    else:
        text, binary = None, base64.b64encode(payload).decode()
    return _ascii(Envelope(VERSION, id, task, queue, text, binary, policy, expires_at, label))


def wrap_ticket(store: str, queue: str, number: int = 0) -> str:
    return _ascii(Ticket(VERSION, store, queue, number))


def unwrap(body: str) -> Envelope | Ticket:
    """The reverse of `wrap_job` and `wrap_ticket`."""
    try:
        message = _decoder.decode(body)
    except (msgspec.DecodeError, TypeError, ValueError, RecursionError) as error:
        raise DecodeError(f"The message is not a Taskferry job: {error}") from None
    if message.version != VERSION:
        raise DecodeError(
            f"The message has format {message.version}, and this Taskferry reads {VERSION}. "
            "Upgrade the worker."
        )
    return message


def _ascii(message: Envelope | Ticket) -> str:
    body = msgspec.json.encode(message)
    if body.isascii():
        return body.decode()
    import json

    return json.dumps(msgspec.to_builtins(message))
