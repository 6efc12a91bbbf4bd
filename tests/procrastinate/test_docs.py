"""The page's own examples, pointed at a private server."""

from tests.support.projects import Page
from tests.support.waiting import until


def test_the_examples_run(postgres_url, tmp_path):
    with Page("procrastinate.md", tmp_path, "postgresql://localhost/myapp", postgres_url) as page:
        apply_schema, worker = page.commands
        assert page.start(*apply_schema).wait(60) == 0
        page.start(*worker)
        assert page.start("python", "-c", page.script).wait(90) == 0
        until(lambda: all(f"Mail for user {id}" in page.output() for id in (42, 43, 44)))
