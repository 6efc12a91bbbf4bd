"""Redis, RabbitMQ, MongoDB and moto's imitation of SQS."""

import importlib.util
import socket
import sys
from pathlib import Path

from tests.support.waiting import until

from .base import HOST, MissingBinary, Server, find_binary, free_port, listening

REPOSITORY = Path(__file__).parents[3]


class RedisServer(Server):
    """With `appendonly` the data survives `kill()`; without it the settings are stock."""

    def __init__(self, *, password=None, appendonly=True):
        super().__init__()
        self._binary = find_binary("redis-server")
        self._options = ["--appendonly", "yes", "--appendfsync", "no"] if appendonly else []
        self._options += ["--requirepass", password] if password else []
        self._login = f"AUTH {password}\r\n" if password else ""
        self.url = f"redis://{f':{password}@' if password else ''}{HOST}:{self.port}/0"

    def _launch(self):
        self._spawn(self._binary, "--bind", HOST, "--port", self.port, *self._options)

    def _ready(self):
        # The port opens before the data has loaded.
        if not listening(self.port):
            return False
        with socket.create_connection((HOST, self.port)) as client:
            client.sendall(f"{self._login}PING\r\nQUIT\r\n".encode())
            return b"+PONG" in client.makefile("rb").read()


class RabbitServer(Server):
    """A node with a port mapper of its own, so it never meets another node."""

    user = "taskferry"
    password = "amqp-s3cret-pw"

    def __init__(self):
        super().__init__()
        # Debian's command on PATH is a wrapper that switches to the system's account and files.
        self._binary = find_binary("rabbitmq-server", prefer=["/usr/lib/rabbitmq/bin"])
        self._epmd = find_binary("epmd")
        self._epmd_port = free_port()
        self._dist_port = free_port()
        self.url = f"amqp://{self.user}:{self.password}@{HOST}:{self.port}/%2F"

    def _launch(self):
        self._spawn(self._epmd, "-address", HOST, "-port", self._epmd_port)
        until(lambda: self._alive() and listening(self._epmd_port))
        settings = [
            f"listeners.tcp.default = {HOST}:{self.port}",
            f"default_user = {self.user}",
            f"default_pass = {self.password}",
        ]
        erlang = [
            "+sbwt none +sbwtdcpu none +sbwtdio none",
            "-start_epmd false",
            "-kernel inet_dist_use_interface {127,0,0,1}",
        ]
        environment = {
            "HOME": self.directory,
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": self._epmd_port,
            "RABBITMQ_NODENAME": f"taskferry{self.port}@localhost",
            "RABBITMQ_DIST_PORT": self._dist_port,
            "RABBITMQ_CONF_ENV_FILE": self._write("rabbitmq-env.conf", ""),
            "RABBITMQ_CONFIG_FILE": self._write("rabbitmq.conf", "\n".join(settings) + "\n"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": self._write("enabled_plugins", "[].\n"),
            "RABBITMQ_MNESIA_BASE": self.directory / "data",
            "RABBITMQ_LOG_BASE": self.directory / "log",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": " ".join(erlang),
        }
        self._spawn(self._binary, env={name: str(value) for name, value in environment.items()})


class MongoServer(Server):
    """A standalone `mongod`. `url` names no database: append `/name`."""

    def __init__(self):
        super().__init__()
        self._binary = find_binary("mongod", otherwise=[REPOSITORY / ".tools/mongodb/bin"])
        self.url = f"mongodb://{HOST}:{self.port}"

    def _launch(self):
        address = ["--bind_ip", HOST, "--port", self.port, "--nounixsocket"]
        storage = ["--dbpath", self.directory, "--wiredTigerCacheSizeGB", "0.5"]
        self._spawn(self._binary, *address, *storage)


class MotoServer(Server):
    """`url` is the HTTP endpoint and `broker_url` its `sqs://` form. A restart forgets the data."""

    region = "us-east-1"
    access_key = "testing"
    secret_key = "aws-s3cret-key"

    def __init__(self):
        super().__init__()
        if importlib.util.find_spec("moto") is None:
            raise MissingBinary("moto is not installed")
        self.url = f"http://{HOST}:{self.port}"
        self.broker_url = (
            f"sqs://{self.access_key}:{self.secret_key}@{self.region}?endpoint={self.url}"
        )

    def client(self):
        """A boto3 SQS client for this server."""
        import boto3

        return boto3.session.Session().client(
            "sqs",
            endpoint_url=self.url,
            region_name=self.region,
            aws_access_key_id=self.access_key,
            aws_secret_access_key=self.secret_key,
        )

    def _launch(self):
        self._spawn(sys.executable, "-m", "moto.server", "--host", HOST, "--port", self.port)
