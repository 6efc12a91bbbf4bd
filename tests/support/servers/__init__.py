"""Private servers on free loopback ports. Nothing here depends on pytest.

Entering one starts it, and leaving deletes its data. In between, `stop()` or `kill()` followed by
`start()` brings it back on the same port with the same data.
"""

from .base import MissingBinary, Server, free_port
from .brokers import MongoServer, MotoServer, RabbitServer, RedisServer
from .postgres import PgBouncer, PostgresServer

__all__ = [
    "MissingBinary",
    "MongoServer",
    "MotoServer",
    "PgBouncer",
    "PostgresServer",
    "RabbitServer",
    "RedisServer",
    "Server",
    "free_port",
]
