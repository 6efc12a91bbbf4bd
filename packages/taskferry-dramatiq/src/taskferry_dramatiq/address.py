"""Where jobs are sent, which a producer and its workers must agree on."""

from collections.abc import Iterable

import dramatiq
from taskferry.model.errors import ConfigError, InvalidOption, suggestion

from taskferry_dramatiq.brokers import transport_for

ACTOR_NAME = "taskferry_execute"


class Address:
    """A dispatch actor's broker, name and queues.

    With `queues`, each is a queue on the broker. Otherwise every job rides `queue_name`.
    """

    def __init__(
        self,
        broker: dramatiq.Broker,
        actor_name: str,
        queue_name: str | None,
        queues: Iterable[str] | str | None,
    ) -> None:
        if queues is not None and queue_name is not None:
            raise ConfigError(
                "Give either queues, each a queue on the broker, or queue_name, the one queue "
                "that carries every job."
            )
        self.transport = transport_for(broker)
        self.actor_name = actor_name
        self.shared = queues is None
        self.queues = _names([queue_name or "default"] if queues is None else queues)
        for queue in self.queues:
            self.transport.check_queue(queue)

    def carrier(self, queue: str) -> str:
        """The broker's queue for jobs on this one."""
        if self.shared:
            return self.queues[0]
        if queue not in self.queues:
            raise InvalidOption(
                f"No Dramatiq worker consumes the queue {queue!r}. Add it to the `queues` of the "
                f"dispatch actor or backend. {suggestion(queue, self.queues)}"
            )
        return queue


def _names(queues: Iterable[str] | str) -> tuple[str, ...]:
    given = queues.split(",") if isinstance(queues, str) else queues
    names = list(given) if isinstance(given, Iterable) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise ConfigError(f"queues must list at least one queue's name, not {queues!r}.")
    return tuple(dict.fromkeys(name.strip() for name in names))
