"""The example project's admin, in Chromium. The screenshots are left in the test's folder."""

from playwright.sync_api import expect, sync_playwright

from tests.support.servers import free_port
from tests.support.servers.base import find_binary, listening
from tests.support.waiting import until

HTML = "<img src=x onerror=alert(1)>"
SEED = f"""
    from django.contrib.auth.models import User
    from shop.models import Order
    from shop.tasks import place
    from taskferry_django import async_task

    User.objects.create_superuser("admin", password="secret")
    place(Order(item="tea", quantity=2))
    place(Order(item={HTML!r}, quantity=99))
    async_task("shop.tasks.count_orders", task_name="Tomorrow", q_options={{"delay": "1d"}})
"""


def test_an_operator_s_day(example, tmp_path):
    chromium, port = find_binary("chromium"), free_port()
    example.configure("""PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]""")
    example.configure("""TASKFERRY = {"options": {"max_attempts": 1}}""")
    example.shell(SEED)
    with (
        example.started("qcluster", "--processes=1"),
        example.started("runserver", "--noreload", f"127.0.0.1:{port}"),
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_viewport_size({"width": 1500, "height": 700})
        page.set_default_timeout(60_000)
        faults = []
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", lambda error: faults.append(error))

        def visit(model, text):
            url = f"http://127.0.0.1:{port}/admin/taskferry_django/{model}/"
            until(lambda: page.goto(url) and text in page.inner_text("#content"), 60)
            look(model)

        def look(name):
            assert not page.locator("img[src=x]").count()
            page.screenshot(path=tmp_path / f"{name}.png", full_page=True)

        def act(action, message):
            page.locator(".action-select").first.check()
            page.select_option("[name=action]", action)
            page.locator("[name=index]").first.click()
            expect(page.locator(".messagelist")).to_contain_text(message, timeout=60_000)

        until(lambda: listening(port), 60)
        page.goto(f"http://127.0.0.1:{port}/admin/")
        page.fill("[name=username]", "admin")
        page.fill("[name=password]", "secret")
        page.click("[type=submit]")
        page.wait_for_url("**/admin/")

        visit("success", "Ship 2 x tea")
        visit("failure", f"Only 10 of {HTML} are in stock")
        act("retry", "1 job queued again.")
        visit("failure", HTML)
        page.get_by_role("link", name=HTML).first.click()
        page.get_by_text("Attempt 2: failed").wait_for()
        assert f"ValueError: Only 10 of {HTML}" in page.inner_text(".field-history")
        look("job")

        visit("queued", "Tomorrow")
        page.fill("#searchbar", "tomorrow")
        with page.expect_navigation():
            page.press("#searchbar", "Enter")
        act("cancel", "1 job cancelled.")

        visit("schedule", "Count orders")
        act("run_now", "Queued a run of")
        visit("schedule", "succeeded")
        page.get_by_role("link", name="Count orders").first.click()
        page.fill("[name=cron]", "0 0 30 2 *")
        page.click("[name=_continue]")
        page.locator(".errorlist").wait_for()
        look("schedule-refused")
        page.fill("[name=cron]", "30 8 * * MON")
        page.click("[name=_continue]")
        page.get_by_text("changed successfully").wait_for()
        assert page.inner_text(".field-next_runs").count("08:30:00") == 5
        look("schedule-edited")
        visit("worker", "1 worker")
    assert not faults
