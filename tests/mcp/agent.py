"""The SDK's own client, talking to the real command over stdio, for synchronous tests."""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.support.docs import ROOT

COMMAND = str(Path(sys.executable).with_name("taskferry-mcp"))


class Agent:
    def __init__(self, portal, client):
        self._portal = portal
        self.client = client

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self.client.list_tools).tools}

    def _call(self, tool, arguments):
        result = self._portal.call(self.client.call_tool, tool, arguments)
        (content,) = result.content
        assert len(content.text) < 40_000
        return result, content.text

    def __call__(self, tool, /, **arguments):
        result, text = self._call(tool, arguments)
        assert not result.is_error, text
        assert json.loads(text) == result.structured_content
        return result.structured_content

    def refusal(self, tool, /, **arguments):
        result, text = self._call(tool, arguments)
        assert result.is_error, text
        return text

    def pages(self, tool, /, **arguments):
        yield (reply := self(tool, **arguments))
        while reply["next"] is not None:
            yield (reply := self(tool, **arguments, after=reply["next"]))


@contextmanager
def connect(folder, *args, mode="auto"):
    server = StdioServerParameters(
        command=COMMAND, args=list(args), cwd=folder, env={"PYTHONPATH": str(ROOT)}
    )
    with open(folder / "stderr", "w") as errors, start_blocking_portal() as portal:
        client = Client(stdio_client(server, errors), mode=mode, read_timeout_seconds=90)
        with portal.wrap_async_context_manager(client):
            yield Agent(portal, client)
