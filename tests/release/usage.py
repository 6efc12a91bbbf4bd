"""Public usage, for a type checker. Each ignore marks a mistake that it must catch."""

from datetime import timedelta
from typing import assert_type

from taskferry import Group, Handle, Limit, Retry, State, Taskferry, Workflow, task


@task(max_attempts=5, retry=Retry(delay="2s", unless=[ValueError]))
def greet(name: str, times: int = 1) -> str:
    return name * times


@task
async def fetch(url: str) -> bytes:
    return url.encode()


def double(number: int) -> int:
    return 2 * number


runtime = Taskferry.local("jobs.db", keep={"succeeded": timedelta(days=7)})

assert_type(greet("Ada"), str)
assert_type(greet.submit(runtime, "Ada", times=2), Handle[str])
assert_type(greet.using(limit=Limit("mail", rate="5/s")).submit(runtime, "Ada").result(), str)
assert_type(fetch.submit(runtime, "url").result(), bytes)
assert_type(runtime.tasks.submit(double, 2, delay=5).result(), int)
assert_type(runtime.tasks.map(double, [1, 2]), Group[int])
assert_type(runtime.tasks.map(greet, ["Ada"]).results(), list[str])
assert_type(runtime.get("id").cancel(), State)

workflow = Workflow("typed")
step = workflow.add_task(double, 2)
assert_type(workflow.submit_all(runtime)[step].result(), int)


async def main() -> None:
    handle = await fetch.asubmit(runtime, url="url")
    assert_type(await handle.aresult(), bytes)
    await fetch.asubmit(runtime, 5)  # type: ignore[call-overload]


greet.submit(runtime, 5)  # type: ignore[arg-type]
greet.submit(runtime)  # type: ignore[call-arg]
greet.submit(runtime, "Ada", queue="mail")  # type: ignore[call-arg]
greet.submit("Ada")  # type: ignore[arg-type, call-arg]
greet.using(priority="high")  # type: ignore[arg-type]
greet.using(priorty=1)  # type: ignore[call-arg]
runtime.tasks.submit(double, 2, tmeout=5)  # type: ignore[call-overload]
Taskferry.local(compres=True)  # type: ignore[call-arg]
number: int = greet.submit(runtime, "Ada").result()  # type: ignore[assignment]
