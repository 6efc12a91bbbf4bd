from taskferry import Retry, current_job, task


def tick(*args, **kwargs):
    return current_job().scheduled_for


def echo(*args, **kwargs):
    return args, kwargs


def greet(name):
    return f"Hello, {name}"


@task(max_attempts=2, retry=Retry(delay="150s", jitter=False))
def second_time_lucky():
    if current_job().attempt == 1:
        raise ConnectionError("not yet")
