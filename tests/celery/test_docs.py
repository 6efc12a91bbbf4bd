"""The page's own examples, pointed at a private server."""

from tests.support.projects import Page
from tests.support.servers import RedisServer
from tests.support.waiting import until


def test_the_examples_run(tmp_path):
    with (
        RedisServer() as server,
        Page("celery.md", tmp_path, "redis://localhost:6379", server.url) as page,
    ):
        (worker,) = page.commands
        page.start(*worker)
        assert page.start("python", "-c", page.script).wait(60) == 0
        until(lambda: "Mail for user 42" in page.output(), 60)
