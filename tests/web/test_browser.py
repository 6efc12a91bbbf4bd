"""The dashboard in headless Chromium, mounted under a prefix in another application."""

import pytest
from playwright.sync_api import expect, sync_playwright
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Mount
from taskferry import State, Taskferry, Workflow, current_job, task
from taskferry_web import create_app

from tests.support.servers.base import find_binary
from tests.web.conftest import TOKEN
from tests.web.serving import served
from tests.web.shop import open_shop

PREFIX = "/ops/queue"
MARKUP = "\"'><img src=x><script>alert(1)</script>{{7*7}}[red]\x1b[2J\u202e"
SHOWN = "\"'><img src=x><script>alert(1)</script>{{7*7}}[red]\\x1b[2J\\u202e"

expect.set_options(timeout=30_000)


@task(max_attempts=1)
def complain(text):
    current_job().progress(1, 2, text)
    raise ValueError(text)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=find_binary("chromium"),
            args=["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    with Taskferry.local(tmp_path_factory.mktemp("shop") / "jobs.db") as runtime:
        yield runtime


@pytest.fixture(scope="module")
def shop(runtime):
    with open_shop(runtime) as shop:
        yield shop


@pytest.fixture(scope="module")
def home(runtime, shop):
    dashboard = create_app(runtime, allow_writes=True, token=TOKEN)
    with served(Starlette(routes=[Mount(PREFIX, dashboard)])) as url:
        yield url + PREFIX


@pytest.fixture(scope="module")
def tab(browser, home):
    page = browser.new_page(http_credentials={"username": "", "password": TOKEN})
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(error))
    page.on("console", lambda message: page.faults.append(message.text))
    page.set_default_timeout(90_000)
    page.clock.install()
    yield page
    page.close()


@pytest.fixture
def page(tab):
    """One tab serves every test, since opening one is slow."""
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.faults.clear()
    yield tab
    tab.unroute_all()


def test_every_page_fits_in_light_and_dark_and_stays_under_the_prefix(page, home, shop):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    sections = ["/", "/jobs", "/failures", "/workflows", "/schedules", "/workers"]
    details = [f"/jobs/{shop.failed}", f"/jobs/{shop.running}", f"/workflows/{shop.workflow}"]
    for path in sections + details:
        assert page.goto(home + path).status == 200
        for scheme, width, colour in (
            ("light", 1280, "245, 247, 250"),
            ("dark", 390, "12, 16, 23"),
        ):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(
                "[getComputedStyle(document.body).backgroundColor, document.body.scrollWidth]"
            ) == [f"rgb({colour})", width], path
        requested += page.evaluate(
            "[...document.querySelectorAll('a, form')].map(each => "
            "new URL(each.getAttribute('href') ?? each.action, location).href)"
        )
    assert [url for url in requested if not url.startswith(f"{home}/")] == []
    assert page.faults == []


def test_from_a_failure_to_its_traceback_and_a_requeue(page, home, runtime):
    page.goto(f"{home}/failures")
    page.get_by_role("link", name="KeyError in").click()
    page.get_by_role("link", name="shop:summarise").click()
    expect(page.locator("details pre")).to_contain_text('raise KeyError("currency")')
    page.locator(".facts a[href*=workflows]").click()
    expect(page.locator(".step")).to_have_count(6)
    page.get_by_role("button", name="Requeue failed steps").click()
    expect(page.locator("h1")).to_have_text("Requeue 1 job?")
    runtime.jobs.pause("reports")
    page.get_by_role("button", name="Yes, requeue").click()
    expect(page.get_by_role("status")).to_have_text("Requeued 1 job.")
    assert runtime.group("nightly-report").counts()[State.QUEUED] == 1


def test_figures_update_in_place_and_keep_typed_text(page, home, runtime):
    page.goto(f"{home}/jobs?queue=search")
    page.get_by_label("Error type").fill("half a wor")
    runtime.tasks.submit("shop:latecomer", queue="search")
    page.clock.run_for(3000)
    expect(page.locator("tbody .name").first).to_have_text("shop:latecomer")
    expect(page.get_by_label("Error type")).to_have_value("half a wor")
    page.route("**/jobs?*", lambda route: route.abort())
    page.clock.run_for(30_000)
    expect(page.locator("#live")).to_have_text("Offline")


def test_markup_and_escapes_stay_text(page, home, runtime):
    flow = Workflow(MARKUP)
    flow.add_task(complain, MARKUP, queue="odd", label=MARKUP)
    group = flow.submit_all(runtime)
    assert group[0].wait(60) is State.FAILED
    runtime.schedules.set(MARKUP, complain, MARKUP, every="1d")
    job, workflow = f"/jobs/{group[0].id}", f"/workflows/{group.id}"
    for path in ("/jobs", job, "/failures", "/workflows", workflow, "/schedules"):
        page.goto(home + path)
        expect(page.locator("main")).to_contain_text(SHOWN)
        assert page.locator("main img, main script").count() == 0
    page.get_by_role("row", name="alert").get_by_role("button", name="Pause").click()
    expect(page.get_by_role("row", name="alert")).to_contain_text("paused")
    assert page.faults == []


def test_a_form_on_another_origin_cannot_act(page, home, runtime):
    form = f'<form method="post" action="{home}/actions/queue/pause?name=email"><button>'
    with served(Starlette(routes=[Mount("", HTMLResponse(form))])) as other:
        page.goto(home)
        page.goto(other)
        page.get_by_role("button").click()
        expect(page.locator("body")).to_contain_text("own pages")
    assert "email" not in runtime.jobs.stats().paused
