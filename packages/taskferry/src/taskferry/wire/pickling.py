"""Pickle, with the size limit, registered types and parent references. Imported only if chosen."""

import io
import pickle
from collections.abc import Sequence
from typing import Any

from taskferry.model.errors import TaskferryError
from taskferry.wire import registry
from taskferry.wire.codec import Refusal
from taskferry.wire.frames import MAX_BYTES


class _Bounded(io.BytesIO):
    def write(self, data: Any, /) -> int:
        if self.tell() + memoryview(data).nbytes > MAX_BYTES:
            raise Refusal.too_large()
        return super().write(data)


class _Pickler(pickle.Pickler):
    in_call: bool

    def persistent_id(self, value: object) -> object:
        cls = type(value)
        if hasattr(cls, registry.PARENT_HOOK):
            return registry.parent_index(value, self.in_call)
        found = registry.registration_for(cls)
        return found and (found.name, found.encode(value))


class _Unpickler(pickle.Unpickler):
    parents: Sequence[object]

    def persistent_load(self, reference: Any) -> object:
        if type(reference) is tuple:
            return registry.decode_registered(*reference)
        return registry.parent_result(self.parents, reference)


def dump(value: object, in_call: bool) -> bytes:
    file = _Bounded()
    pickler = _Pickler(file, protocol=5)
    pickler.in_call = in_call
    try:
        pickler.dump(value)
    except (Refusal, TaskferryError):
        raise
    except Exception as error:
        raise Refusal(f"pickle refused it: {error}") from error
    return file.getvalue()


def load(payload: memoryview, parents: Sequence[object]) -> Any:
    unpickler = _Unpickler(io.BytesIO(payload))
    unpickler.parents = parents
    return unpickler.load()
