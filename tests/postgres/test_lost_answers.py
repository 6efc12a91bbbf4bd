"""A commit that the server made, but whose answer never arrived."""

import contextlib
import select
import socket
import socketserver
import threading

import pytest
from taskferry import BackendError
from taskferry.testing.conformance.tasks import echo

from tests.postgres.conftest import open_runtime
from tests.store.hands import TASK


class Relay(socketserver.BaseRequestHandler):
    """Hangs up in place of the answer that holds the last of the server's `cues`."""

    def handle(self):
        client, cues = self.request, self.server.cues
        with socket.create_connection(self.server.target) as server, contextlib.suppress(OSError):
            heard = 0
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                if source is server and heard < len(cues) and cues[heard] in data:
                    heard += 1
                    if heard == len(cues):
                        cues.clear()
                        return
                (client if source is server else server).sendall(data)


@pytest.fixture
def cues():
    return []


@pytest.fixture
def relayed(runtime, postgres_server, postgres_url, cues):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.target, relay.cues = ("127.0.0.1", postgres_server.port), cues
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        url = postgres_url.replace(f":{postgres_server.port}/", f":{relay.server_address[1]}/")
        with open_runtime(url) as relayed:
            yield relayed
        relay.shutdown()
    assert not cues


def test_a_submit_makes_sure_and_stores_one_job(relayed, cues):
    cues.append(b"INSERT 0 1")
    job = relayed.tasks.submit(TASK)
    assert [each.id for each in relayed.jobs.list()] == [job.id]


def test_a_map_says_that_it_is_in_doubt(relayed, cues):
    cues.append(b"COMMIT")
    with pytest.raises(BackendError, match="may or may not"):
        relayed.tasks.map(TASK, range(3))
    assert relayed.jobs.count() == 3


def test_a_claim_is_put_back_and_runs_once(relayed, cues, log):
    job = relayed.tasks.submit(echo, log.path, max_attempts=1)
    cues += [echo.__module__.encode(), b"COMMIT"]
    relayed.worker().run(burst=True)
    assert job.result(0) is None
    assert [event["attempt"] for event in log.events()] == [1]
