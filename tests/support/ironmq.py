"""A stand-in for IronMQ's v3 HTTP API, written from its reference. It runs in threads."""

import contextlib
import itertools
import json
import socket
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.servers.base import HOST, free_port

LARGEST_BODY = 64 * 1024
LONGEST_DELAY = 7 * 86_400


class Refusal(Exception):
    """Carries an HTTP status and a message."""


def require(condition, status, message):
    if not condition:
        raise Refusal(status, message)


@dataclass
class Stored:
    body: str
    due: float
    reservation: str | None = None
    reserved_count: int = 0


class IronServer:
    """`url` is the broker URL, and `queues` maps each name to its messages by id.

    Unlike the real service it allows reservations shorter than 30 seconds.
    """

    project = "project"
    token = "iron-s3cret-token"

    def __init__(self):
        self.port = free_port()
        self.url = f"ironmq://{self.project}:{self.token}@{HOST}:{self.port}?tls=false"
        self.queues = {}
        self._ids = map(str, itertools.count(1))
        self._changed = threading.Condition()
        self._http = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *exc_info):
        self.stop()

    def start(self):
        if self._http is None:
            self._http = _HTTPServer(self)
            threading.Thread(target=self._http.serve_forever, args=[0.05], daemon=True).start()
        return self

    def stop(self):
        if self._http is not None:
            self._http.shutdown()
            for client in list(self._http.clients):
                with contextlib.suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)
            self._http.server_close()
            self._http = None

    kill = stop

    def answer(self, method, path, authorization, body):
        require(authorization == f"OAuth {self.token}", 401, "Invalid project/token combination")
        base = f"/3/projects/{self.project}/queues/"
        require(path.startswith(base), 404, "Not found")
        name, *rest = path.removeprefix(base).split("/")
        with self._changed:
            self._changed.notify_all()
            match method, rest:
                case "PUT", []:
                    require(name not in self.queues, 409, "Queue already exists")
                    self.queues[name] = {}
                    return 200, {"queue": {"name": name, **body["queue"]}}
                case "POST", ["messages"]:
                    return 201, {"ids": self._post(name, body["messages"])}
            require(name in self.queues, 404, "Queue not found")
            return 200, self._act(self.queues[name], method, rest, body)

    def _act(self, queue, method, rest, body):
        match method, rest:
            case "POST", ["reservations"]:
                return {"messages": self._reserve(queue, **body)}
            case "POST", ["messages", id, "touch"]:
                message = self._reserved(queue, id, body)
                return {"reservation_id": self._lend(message, body["timeout"])}
            case "POST", ["messages", id, "release"]:
                message = self._reserved(queue, id, body)
                message.due, message.reservation = time.time() + body["delay"], None
            case "DELETE", ["messages", id]:
                self._reserved(queue, id, body)
                del queue[id]
            case "DELETE", ["messages"] if not body.get("ids"):
                queue.clear()
            case "DELETE", ["messages"]:
                require(len(body["ids"]) <= 100, 400, "Too many ids")
                for entry in body["ids"]:
                    self._reserved(queue, entry["id"], entry)
                    del queue[entry["id"]]
            case _:
                raise Refusal(404, "Not found")
        return {"msg": "Done"}

    def _post(self, name, messages):
        for message in messages:
            require(len(message["body"].encode()) <= LARGEST_BODY, 400, "Message too large")
            require(0 <= message["delay"] <= LONGEST_DELAY, 400, "Invalid delay")
        new = {next(self._ids): Stored(m["body"], time.time() + m["delay"]) for m in messages}
        self.queues.setdefault(name, {}).update(new)
        return list(new)

    def _reserve(self, queue, n, timeout, wait):
        require(1 <= n <= 100 and 1 <= timeout <= 86_400 and 0 <= wait <= 30, 400, "Invalid terms")
        deadline = time.time() + wait
        while True:
            now = time.time()
            due = list(itertools.islice((id for id in queue if queue[id].due <= now), n))
            if due or now >= deadline:
                break
            self._changed.wait(0.05)
        for id in due:
            queue[id].reserved_count += 1
        return [
            {
                "id": id,
                "body": queue[id].body,
                "reserved_count": queue[id].reserved_count,
                "reservation_id": self._lend(queue[id], timeout),
            }
            for id in due
        ]

    def _lend(self, message, timeout):
        message.due, message.reservation = time.time() + timeout, next(self._ids)
        return message.reservation

    def _reserved(self, queue, id, proof):
        require(id in queue, 404, "Message not found")
        message = queue[id]
        current = message.reservation == proof["reservation_id"] and message.due > time.time()
        require(current, 403, "Reservation has timed out")
        return message


class _HTTPServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, iron):
        super().__init__((HOST, iron.port), _Handler)
        self.iron = iron
        self.clients = set()

    def process_request(self, request, client_address):
        self.clients.add(request)
        super().process_request(request, client_address)

    def close_request(self, request):
        self.clients.discard(request)
        super().close_request(request)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def respond(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            status, reply = self.server.iron.answer(
                self.command, self.path, self.headers["Authorization"], body
            )
        except Refusal as refusal:
            status, reply = refusal.args[0], {"msg": refusal.args[1]}
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_POST = do_DELETE = respond

    def log_message(self, *arguments):
        pass
