"""The three reporters at once, through their real SDKs, on every backend."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter

import psycopg
import pytest
from procrastinate.schema import SchemaManager

from tests.integrations.sink import Sink
from tests.support.servers import RedisServer
from tests.support.waiting import until

APP = "tests.integrations.app"
STORES, ENGINES = ["sqlite", "postgres"], ["dramatiq", "procrastinate", "celery"]
SECRET_ARGUMENT = "postgresql://shop:hunter2@db/shop"


def run_until_stopped(sink, code):
    """Stop an engine's worker in good order, once its jobs have failed."""
    with subprocess.Popen(
        [sys.executable, "-c", code],
        env=sink.env,
        cwd=sink.folder,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as worker:
        try:
            first_line = worker.stdout.readline()
            until(lambda: len(sink.sentry_events) >= 3, timeout=90)
            worker.terminate()
            assert worker.wait(90) == 0
            return first_line
        finally:
            if worker.poll() is None:
                os.killpg(worker.pid, signal.SIGKILL)


def server_for(backend, request):
    if backend in ("dramatiq", "celery"):
        return request.getfixturevalue("own_redis").url
    if backend in ("sqlite", "inline"):
        return ""
    url = request.getfixturevalue("postgres_server").create_database()
    if backend == "procrastinate":
        with psycopg.connect(url) as connection:
            connection.execute(SchemaManager.get_schema())
    return url


@pytest.fixture(scope="module", params=[*STORES, "inline", *ENGINES])
def sink(request, tmp_path_factory):
    """What arrived by the time that every process had exited."""
    with Sink(tmp_path_factory.mktemp("reports")) as sink:
        sink.backend = request.param
        sink.env |= {"BACKEND": sink.backend, "SERVER": server_for(sink.backend, request)}
        code = f"import {APP} as app; app.submit(); app.work()"
        if sink.backend in ("dramatiq", "celery"):
            sink.ids = json.loads(run_until_stopped(sink, code))
        else:
            sink.ids = json.loads(sink.python(code, SECRET_ARGUMENT).stdout)
        yield sink


@pytest.fixture(scope="module")
def own_redis():
    with RedisServer(appendonly=False) as server:
        yield server


@pytest.fixture(scope="module")
def setbacks(tmp_path_factory):
    with Sink(tmp_path_factory.mktemp("setbacks")) as sink:
        sink.env |= {"BACKEND": "sqlite", "SERVER": ""}
        code = f"import {APP} as app; app.suffer()"
        sink.ids = json.loads(sink.python(code, SECRET_ARGUMENT).stdout)
        yield sink


def sentry_reports(sink):
    return Counter(
        (
            event["contexts"]["job"]["id"],
            event["contexts"]["job"]["attempt"],
            event["exception"]["values"][-1]["type"],
        )
        for event in sink.sentry_events
    )


def rollbar_reports(sink):
    def kind(body):
        if "message" in body:
            return body["message"]["body"].partition(":")[0]
        return (body.get("trace") or body["trace_chain"][0])["exception"]["class"]

    return Counter(
        (item["custom"]["job"]["id"], item["custom"]["job"]["attempt"], kind(item["body"]))
        for item in sink.rollbar_items
    )


def otel_reports(sink):
    return Counter(
        (
            span["attributes"]["messaging.message.id"],
            span["attributes"]["taskferry.attempt"],
            event["attributes"]["exception.type"],
        )
        for span in sink.otel_spans
        if span["status"]["status_code"] == "ERROR"
        for event in span["events"]
    )


every_reporter = pytest.mark.parametrize("reports", [sentry_reports, rollbar_reports, otel_reports])


def spans_named(spans, name):
    return [span for span in spans if span["name"] == name]


@every_reporter
def test_each_failed_attempt_is_reported_once(sink, reports):
    ids = sink.ids
    expected = [
        (ids["charge"], 1, "ValueError"),
        (ids["charge"], 2, "ValueError"),
        (ids["acharge"], 1, "LookupError"),
    ]
    if sink.backend not in ENGINES:
        expected.append((ids["unsendable"], 1, "EncodeError"))
    if sink.backend in STORES:
        expected.append((ids["misfit"], 1, "InvalidArguments"))
    assert reports(sink) == Counter(expected)


@every_reporter
def test_timeouts_and_lost_workers_are_reported_once_and_cancelling_is_not(setbacks, reports):
    ids = setbacks.ids
    assert reports(setbacks) == Counter(
        [
            (ids["hang"], 1, "JobTimeout"),
            (ids["ahang"], 1, "JobTimeout"),
            (ids["die"], 1, "WorkerLost"),
        ]
    )


def test_incidents_are_grouped_by_task_and_cause(setbacks):
    assert len({tuple(event["fingerprint"]) for event in setbacks.sentry_events}) == 3
    assert len({item["fingerprint"] for item in setbacks.rollbar_items}) == 3
    jobs = [event["contexts"]["job"] for event in setbacks.sentry_events]
    assert {(job["outcome"], job["will_retry"]) for job in jobs} == {
        ("timed_out", False),
        ("lost", False),
    }


def test_reports_name_the_job_and_show_where_it_failed(sink):
    about = {"id": sink.ids["charge"], "task": f"{APP}:charge", "queue": "billing", "attempt": 1}
    (event,) = [each for each in sink.sentry_events if each["contexts"]["job"] == about]
    assert event["transaction"] == event["tags"]["task"] == about["task"]
    assert event["exception"]["values"][-1]["stacktrace"]["frames"][-1]["function"] == "charge"
    (item,) = [each for each in sink.rollbar_items if each["custom"]["job"] == about]
    assert item["context"] == about["task"]
    assert item["body"]["trace_chain"][0]["frames"][-1]["method"] == "charge"


def test_no_argument_local_or_password_leaves(sink, setbacks):
    sent = "".join(sink.bodies + setbacks.bodies)
    assert "cannot reach postgresql://shop:***@db/shop" in sent
    for secret in ("4111-2222", "hunter2", '"vars"', '"locals"', '"dramatiq":{'):
        assert secret not in sent


@pytest.mark.parametrize(("name", "runs"), [("fine", 1), ("charge", 2), ("acharge", 1)])
def test_one_opentelemetry_trace_from_submit_to_run(sink, name, runs):
    (send,) = spans_named(sink.otel_spans, f"send {APP}:{name}")
    attempts = spans_named(sink.otel_spans, f"process {APP}:{name}")
    assert send["attributes"]["messaging.message.id"] == sink.ids[name]
    assert [(each["context"]["trace_id"], each["parent_id"]) for each in attempts] == [
        (send["context"]["trace_id"], send["context"]["span_id"])
    ] * runs


def test_a_tasks_own_spans_join_the_trace(sink):
    (inner,) = spans_named(sink.otel_spans, "inner")
    (attempt,) = spans_named(sink.otel_spans, f"process {APP}:fine")
    assert inner["parent_id"] == attempt["context"]["span_id"]


@pytest.mark.parametrize("sink", STORES, indirect=True)
def test_maps_and_workflows_share_their_submits_trace(sink):
    sends = [
        *spans_named(sink.otel_spans, f"send {APP}:fine_too"),
        *spans_named(sink.otel_spans, "send pair"),
    ]
    attempts = spans_named(sink.otel_spans, f"process {APP}:fine_too")
    assert Counter(each["parent_id"] for each in attempts) == {
        send["context"]["span_id"]: send["attributes"]["messaging.batch.message_count"]
        for send in sends
    }
    assert len(attempts) == 4


@pytest.mark.parametrize(("name", "runs"), [("fine", 1), ("charge", 2), ("acharge", 1)])
def test_one_sentry_trace_from_submit_to_run(sink, name, runs):
    spans = spans_named(sink.sentry_spans, f"{APP}:{name}")
    (send,) = [s for s in spans if s["attributes"]["sentry.op"]["value"] == "queue.publish"]
    attempts = [each for each in spans if each is not send]
    assert [(each["trace_id"], each["parent_span_id"]) for each in attempts] == [
        (send["trace_id"], send["span_id"])
    ] * runs
    errors = [e for e in sink.sentry_events if e["contexts"]["job"]["id"] == sink.ids[name]]
    assert {e["contexts"]["trace"]["span_id"] for e in errors} == {
        each["span_id"] for each in attempts if each["status"] == "error"
    }
