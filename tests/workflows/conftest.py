from tests.support.stores import kit, runtime, start_worker, url  # noqa: F401
