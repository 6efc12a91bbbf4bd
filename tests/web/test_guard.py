"""Who may look and act. No test here opens a socket."""

import pytest
from taskferry import ConfigError, State
from taskferry_web import create_app

from tests.web.conftest import TOKEN, client_of

ELSEWHERE = "192.0.2.7"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.mark.parametrize("host", ["localhost", "LocalHost.:80", "127.0.0.1:1", "[::1]:8765"])
def test_loopback_hosts_are_answered(runtime, host):
    assert client_of(runtime).get("/workers", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize(
    "host", ["shop.example", "localhost.shop.example", "localhost@shop.example", ELSEWHERE, ""]
)
def test_other_hosts_are_refused(runtime, host):
    response = client_of(runtime).get("/metrics", headers={"Host": host})
    assert response.status_code == 400
    assert "--allowed-host" in response.text


def test_without_a_token_other_machines_and_proxies_are_refused(runtime):
    assert client_of(runtime, ELSEWHERE).get("/").status_code == 403
    assert client_of(runtime).get("/", headers={"X-Forwarded-For": ELSEWHERE}).status_code == 403


@pytest.mark.parametrize("path", ["/", "/metrics", "/static/style.css", "/missing"])
@pytest.mark.parametrize("peer", ["127.0.0.1", ELSEWHERE])
def test_a_token_guards_every_path(runtime, path, peer):
    client = client_of(runtime, peer, token=TOKEN)
    for header in ("", "Bearer", f"Bearer {TOKEN}x", "Basic !", f"Basic {TOKEN}", b"Basic \xff"):
        response = client.get(path, headers={"Authorization": header})
        assert response.status_code == 401
        assert TOKEN not in response.text
    expected = 404 if path == "/missing" else 200
    assert client.get(path, headers=BEARER).status_code == expected
    assert client.get(path, auth=("anyone", TOKEN)).status_code == expected


def test_with_a_token_only_named_domains_and_bare_addresses_are_answered(runtime):
    client = client_of(runtime, ELSEWHERE, token=f"{TOKEN}\n", allowed_hosts=["Jobs.Example"])
    for host, status in {"jobs.example:443": 200, ELSEWHERE: 200, "shop.example": 400}.items():
        assert client.get("/workers", headers=BEARER | {"Host": host}).status_code == status


async def admits_later(request):
    return request.headers.get("x-staff") == "yes"


@pytest.mark.parametrize("authorize", [lambda r: r.headers.get("x-staff") == "yes", admits_later])
def test_an_application_can_decide_who_passes(runtime, authorize):
    client = client_of(runtime, ELSEWHERE, authorize=authorize)
    assert client.get("/workers").status_code == 403
    assert client.get("/workers", headers={"X-Staff": "yes"}).status_code == 200


def test_only_true_admits(runtime):
    assert client_of(runtime, authorize=lambda _: "denied").get("/").status_code == 403


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"token": ""}, "16 or more"),
        ({"token": "short"}, "16 or more"),
        ({"allow_writes": "false"}, "True or False"),
        ({"authorize": True}, "function"),
        ({"allowed_hosts": ["jobs.example"]}, "needs a token"),
        ({"allowed_hosts": ["*"], "token": TOKEN}, "plain name"),
    ],
)
def test_unsafe_settings_are_refused(runtime, options, reason):
    with pytest.raises(ConfigError, match=reason):
        create_app(runtime, **options)


def test_it_is_read_only_by_default(runtime):
    job = runtime.tasks.submit("shop:ship")
    client = client_of(runtime)
    response = client.post("/actions/job/cancel", params={"id": job.id})
    assert (response.status_code, job.status()) == (403, State.QUEUED)
    assert "--allow-writes" in response.text
    assert 'method="post"' not in client.get("/").text + client.get(f"/jobs/{job.id}").text


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": ""},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:9999"},
        {"Origin": "https://shop.example"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_actions_from_other_origins_are_refused(runtime, headers):
    job = runtime.tasks.submit("shop:ship")
    client, action = client_of(runtime, allow_writes=True), f"/actions/job/cancel?id={job.id}"
    assert client.post(action, headers=headers).status_code == 403
    assert client.get(action).status_code == 405
    assert job.status() is State.QUEUED
    assert client.post(action).status_code == 200
    assert job.status() is State.CANCELLED
