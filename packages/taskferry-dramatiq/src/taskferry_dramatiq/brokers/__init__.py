"""Dramatiq brokers from URLs, and a safe, fast way to send through any broker.

Each engine's module documents its URL, and is imported only when that engine is used.
"""

import importlib
import sys
from typing import NamedTuple

import dramatiq
from taskferry.model.errors import ConfigError, suggestion

from taskferry_dramatiq.brokers.transport import PlainTransport, Transport
from taskferry_dramatiq.brokers.urls import BrokerURL

__all__ = ["broker_from_url", "transport_for"]

# The name of the engine's module is also the name of its extra.
_ENGINES = {
    "amqp": "rabbitmq",
    "amqps": "rabbitmq",
    "ironmq": "ironmq",
    "mongodb": "mongodb",
    "mongodb+srv": "mongodb",
    "redis": "redis",
    "rediss": "redis",
    "sqs": "sqs",
}


class _Known(NamedTuple):
    module: str
    broker: str
    engine: str
    transport: str


_KNOWN = [
    _Known("dramatiq.brokers.redis", "RedisBroker", "redis", "RedisTransport"),
    _Known("dramatiq.brokers.rabbitmq", "RabbitmqBroker", "rabbitmq", "RabbitTransport"),
    _Known("dramatiq_sqs", "SQSBroker", "sqs", "SQSTransport"),
]


def broker_from_url(url: str) -> dramatiq.Broker:
    """A hardened broker that connects to nothing until it is used."""
    parsed = BrokerURL(url)
    engine = _ENGINES.get(parsed.scheme)
    if engine is None:
        hint = suggestion(parsed.scheme, _ENGINES)
        raise ConfigError(f"No broker has the URL scheme {parsed.scheme!r}. {hint}")
    try:
        module = importlib.import_module(f"{__name__}.{engine}")
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"A {parsed.scheme}:// broker needs {error.name}, which is not installed. "
            f"Install taskferry-dramatiq with its [{engine}] extra."
        ) from None
    try:
        broker: dramatiq.Broker = module.from_url(parsed)
    except (TypeError, ValueError) as error:
        raise parsed.error(str(error)) from None
    transport_for(broker).harden()
    return broker


def transport_for(broker: dramatiq.Broker) -> Transport:
    """The one transport of this broker, whoever built it."""
    attributes = vars(broker)
    if "taskferry_transport" not in attributes:
        attributes.setdefault("taskferry_transport", _build_transport(broker))
    transport: Transport = attributes["taskferry_transport"]
    return transport


def _build_transport(broker: dramatiq.Broker) -> Transport:
    for known in _KNOWN:
        # A broker cannot be an instance of a class that was never imported.
        if isinstance(broker, getattr(sys.modules.get(known.module), known.broker, ())):
            module = importlib.import_module(f"{__name__}.{known.engine}")
            transport: Transport = getattr(module, known.transport)(broker)
            return transport
    return PlainTransport(broker)
