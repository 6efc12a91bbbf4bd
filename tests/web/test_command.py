"""`taskferry dashboard`."""

import re
import signal
import socket
import subprocess
import sys
from unittest import mock
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from click.testing import CliRunner
from taskferry.cli.root import root


@pytest.fixture
def command(runtime, tmp_path):
    runtime.tasks.submit("shop:ship")
    return ["--db", str(tmp_path / "jobs.db"), "dashboard"]


def test_it_listens_on_loopback_only_and_stops_quietly(command):
    with subprocess.Popen(
        [sys.executable, "-m", "taskferry", *command, "--port", "0"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            url = re.fullmatch(r".* (http://\S+) \(read-only\)\n", server.stdout.readline())[1]
            with build_opener(ProxyHandler({})).open(f"{url}metrics", timeout=60) as response:
                assert b'{queue="default",state="queued"} 1' in response.read()
            sockets = psutil.Process(server.pid).net_connections()
            assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.stderr.read(), server.wait()) == ("", 130)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.7", "jobs.example"])
def test_another_address_needs_a_token_before_anything_is_bound(command, host):
    with mock.patch("socket.create_server", side_effect=AssertionError):
        result = CliRunner(env={"TASKFERRY_DASHBOARD_TOKEN": None}).invoke(
            root, [*command, "--host", host]
        )
    assert result.exit_code != 0
    assert "needs a token" in result.stderr


def test_a_busy_port_is_a_clear_error(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(root, [*command, "--port", str(taken.getsockname()[1])])
    assert result.exit_code != 0
    assert "Choose another --host or --port" in result.stderr
