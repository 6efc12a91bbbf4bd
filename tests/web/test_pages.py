"""What the pages, actions and metrics say, without a browser."""

import html
import re
from datetime import UTC, datetime

import pytest
from taskferry import Retry, State, Taskferry, Workflow, current_job, task
from taskferry.model.reports import WorkerInfo
from taskferry.store import selection

from tests.support.servers import free_port
from tests.web.conftest import client_of
from tests.web.shop import open_shop

LISTS = ("/", "/jobs", "/failures", "/workflows", "/schedules", "/workers", "/metrics")


@task(max_attempts=1)
def fail(message, **_):
    raise ValueError(message)


@task(max_attempts=2, retry=Retry(delay=0))
def flaky(divisor):
    if current_job().attempt == 1:
        raise ValueError
    return 1 / divisor


def text_of(response):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def listed_ids(response):
    return re.findall(r'class="name" href="/(?:jobs|workflows)/(\w+)"', response.text)


def test_every_page_shows_the_shop(any_runtime):
    with open_shop(any_runtime) as shop, client_of(any_runtime) as client:
        for path, phrase in {
            "/": "search paused 12 0",
            "/?queue=billing&window=24h": "Failed 4 4 in the last 24h",
            "/jobs?state=+Running+&queue=": "1,700 of 5,400 · 1080p",
            f"/jobs/{shop.failed}": "It failed after 2 attempts",
            f"/find?q={shop.done.upper()}": "Result 'ch_1'",
            "/failures": "TimeoutError in tests.web.shop:charge_card",
            "/workflows": "4 succeeded 1 failed 1 skipped",
            "/find?q=nightly-report": "sum apac failed",
            "/schedules": "30 2 * * *",
            "/workers": "2 / 4 slots",
        }.items():
            assert phrase in text_of(client.get(path)), path
        metrics = client.get("/metrics").text.splitlines()
    assert {
        'taskferry_jobs{queue="billing",state="failed"} 4',
        'taskferry_jobs{queue="media",state="running"} 2',
        'taskferry_queue_paused{queue="search"} 1',
        'taskferry_queue_workers{queue="email"} 1',
        'taskferry_workers{status="alive"} 1',
        "taskferry_worker_slots 4",
    } <= set(metrics)


def test_an_empty_store_has_every_page(any_runtime):
    with client_of(any_runtime) as client:
        assert [client.get(path).status_code for path in LISTS] == [200] * len(LISTS)


def test_bad_addresses_get_a_reason(any_runtime):
    with client_of(any_runtime, allow_writes=True) as client:
        for path, status in {
            "/?window=1y": 400,
            "/?queue=%00": 400,
            "/jobs?state=stuck": 400,
            "/jobs?after=x": 400,
            "/jobs?task=%3F": 400,
            "/jobs?error=%00": 400,
            "/jobs/0123456789abcdef": 404,
            "/jobs/%00": 404,
            "/find?q=nothing": 404,
            "/find?q=%00": 400,
            "/workflows?after=x": 400,
            "/workflows/w3000000000000000fffffff": 404,
            "/schedules?after=%00": 400,
            "/static/app.py": 404,
        }.items():
            response = client.get(path)
            assert (response.status_code, "<h1>" in response.text) == (status, True), path
        for path, status in {
            "/actions/job/cancel": 400,
            "/actions/jobs/delete?confirmed=yes": 400,
            "/actions/jobs/cancel?state=failed": 400,
            "/actions/job/melt?id=1": 404,
            "/actions/schedule/run?name=none": 404,
        }.items():
            assert client.post(path).status_code == status, path


def test_paging_misses_nothing(runtime):
    group = runtime.tasks.map("shop:ship", range(120))
    client, found, path = client_of(runtime), [], ["/jobs?state=queued"]
    while path:
        response = client.get(html.unescape(path[0]))
        found += listed_ids(response)
        path = re.findall('rel="next" href="(.*?)"', response.text)
    assert found == [handle.id for handle in group][::-1]


@pytest.mark.parametrize("rare", [True, False], ids=["by state", "by walking"])
def test_filters_find_the_same_jobs_by_either_route(any_runtime, monkeypatch, rare):
    monkeypatch.setattr(selection, "_is_rare", lambda *_: rare)
    first, second = (fail.using(queue=queue).submit(any_runtime, "no").id for queue in "ab")
    recovered, changed = (flaky.using(queue="a").submit(any_runtime, n).id for n in (1, 0))
    any_runtime.worker().run(burst=True)
    client = client_of(any_runtime)
    for query, expected in {
        "queue=a": [changed, recovered, first],
        "error=ValueError": [second, first],
        f"error=ValueError&after={second}": [first],
        "error=ValueError&queue=b&state=failed": [second],
        "error=ZeroDivisionError": [changed],
        f"state=failed&task={__name__}:flaky": [changed],
    }.items():
        assert listed_ids(client.get(f"/jobs?{query}")) == expected, query


def test_bulk_changes_and_deletion_count_and_ask_first(runtime):
    chosen, other = runtime.tasks.map(fail, ["a", "b"], queue="one"), fail.submit(runtime, "c")
    runtime.worker().run(burst=True)
    client = client_of(runtime, allow_writes=True)
    requeue = "/actions/jobs/requeue?state=failed&queue=one"
    delete = f"/actions/job/delete?id={other.id}"
    assert "Requeue 2 jobs?" in text_of(client.post(requeue))
    assert "Delete 1 job?" in text_of(client.post(delete))
    assert runtime.jobs.count(state="failed") == 3
    assert "Requeued 2 jobs." in text_of(client.post(f"{requeue}&confirmed=yes"))
    assert (chosen.counts(), other.status()) == ({State.QUEUED: 2}, State.FAILED)
    assert "Deleted 1 job." in text_of(client.post(f"{delete}&confirmed=yes"))
    assert runtime.jobs.count() == 2


def test_schedules_can_be_paused_and_run(runtime):
    name = "a/b & c?"
    runtime.schedules.set(name, "shop:ship", every="1d")
    client = client_of(runtime, allow_writes=True)
    client.post("/actions/schedule/pause", params={"name": name})
    assert runtime.schedules.get(name).paused
    assert "shop:ship queued" in text_of(
        client.post("/actions/schedule/run", params={"name": name})
    )


def test_an_unattended_queue_is_called_out(runtime):
    runtime.tasks.submit("shop:ship", queue="dock")
    assert "No worker is serving dock" in text_of(client_of(runtime).get("/"))


def test_a_queues_name_stays_text(runtime):
    runtime.tasks.submit("shop:ship", queue='<i>"\\\n\x1b[2J')
    client = client_of(runtime)
    assert r'{queue="<i>\"\\\n\\x1b[2J",state="queued"} 1' in client.get("/metrics").text
    assert not re.search("<i>|\x1b", client.get("/").text)


def test_a_wide_workflow_is_folded_but_shows_its_failure(runtime):
    flow = Workflow("wide")
    parts = [flow.add_task("shop:ship", number, queue="dock") for number in range(300)]
    flow.add_task("shop:bill", depends_on=[*parts, flow.add_task(fail, "no", label="odd one")])
    group = flow.submit_all(runtime)
    runtime.worker(queues="default").run(burst=True)
    page = text_of(client_of(runtime).get(f"/workflows/{group.id}"))
    assert all(phrase in page for phrase in ("302 steps", "× 300", "odd one failed"))  # noqa: RUF001


def test_no_password_or_key_is_shown(tmp_path):
    key = "dummy-signing-key-" * 3
    with Taskferry.local(tmp_path / "jobs.db", signing_keys=[key]) as runtime:
        job = fail.submit(runtime, "no redis://:hunter2@cache", api_key="hunter2")
        runtime.worker().run(burst=True)
        client = client_of(runtime)
        pages = "".join(client.get(path).text for path in (*LISTS, f"/jobs/{job.id}"))
    assert "redis://:***@cache" in pages
    assert "hunter2" not in pages
    assert key not in pages


def test_an_unreachable_database_is_named_without_its_password():
    with Taskferry.from_url(f"postgresql://shop:hunter2@127.0.0.1:{free_port()}/shop") as runtime:
        client = client_of(runtime)
        for response in map(client.get, ("/", "/metrics")):
            assert response.status_code == 503
            assert "127.0.0.1" in response.text
            assert "hunter2" not in response.text


@pytest.mark.parametrize("path", [*LISTS, f"/jobs/{'a' * 32}", "/find?q=abc"])
def test_a_backend_without_state_says_so(path):
    from tests.mcp.stateless import runtime

    response = client_of(runtime).get(path)
    assert response.status_code == 501
    assert "lacks the STATE capability" in response.text


def test_a_backend_without_state_beside_a_store_is_noted(tmp_path):
    from tests.mcp.stateless import BACKEND

    backends = {"dq": BACKEND, "local": {"factory": "sqlite", "path": tmp_path / "jobs.db"}}
    with Taskferry.from_mapping({"backends": backends, "defaults": {"task": "dq"}}) as runtime:
        assert "dq has no store and lacks the STATE" in text_of(client_of(runtime).get("/jobs"))


def test_ordinary_text_is_not_spelled_out(tmp_path):
    message = "5\u00a0€ for \U0001f468\u200d\U0001f3a8\r\nnext line"
    with Taskferry.local(tmp_path / "jobs.db") as runtime:
        fail.submit(runtime, message)
        runtime.worker().run(burst=True)
        assert message in client_of(runtime).get("/failures").text


def test_memory_is_in_the_megabytes_of_max_memory(tmp_path, monkeypatch):
    with Taskferry.local(tmp_path / "jobs.db") as runtime:
        times = dict.fromkeys(["started_at", "heartbeat_at"], datetime.now(UTC))
        who = {"id": "w", "host": "h", "pid": 1, "queues": None, "alive": True}
        worker = WorkerInfo(**who, **times, slots=1, running=(), memory=500 * 2**20)
        monkeypatch.setattr(type(runtime.workers), "list", lambda _: [worker])
        assert "500 MB" in text_of(client_of(runtime).get("/workers"))
