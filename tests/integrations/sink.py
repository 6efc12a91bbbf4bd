"""A loopback server that stands where Sentry, Rollbar and a trace collector would."""

import gzip
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.docs import ROOT


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        self.server.receive(self.path, body)
        answer = b'{"err": 0, "result": {}}'
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


class Sink(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, folder, status=200):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status = status
        self.folder = folder
        self.bodies = []
        self.sentry_events, self.sentry_spans, self.rollbar_items, self.otel_spans = [], [], [], []
        address = f"127.0.0.1:{self.server_port}"
        foreign = ("SENTRY_", "ROLLBAR_", "OTEL_", "TASKFERRY_")
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(foreign) and not name.lower().endswith("_proxy")
        } | {
            "PYTHONPATH": str(ROOT),
            "SINK": f"http://{address}",
            "SENTRY_DSN": f"http://dummy@{address}/1",
            "SENTRY_RELEASE": "test",
            "ROLLBAR_ACCESS_TOKEN": "dummy",
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def receive(self, path, body):
        self.bodies.append(body.decode())
        if path == "/rollbar/item/":
            self.rollbar_items.append(json.loads(body)["data"])
        elif path == "/otel":
            self.otel_spans += json.loads(body)
        else:
            lines = [json.loads(line) for line in body.splitlines()[1:]]
            for header, item in zip(lines[::2], lines[1::2], strict=True):
                if header["type"] == "event":
                    self.sentry_events.append(item)
                elif header["type"] == "span":
                    self.sentry_spans += item["items"]

    def python(self, code, *argv, **env):
        """Run code in a process of its own, since every SDK keeps global state."""
        done = subprocess.run(
            [sys.executable, "-c", code, *argv],
            env=self.env | env,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done
