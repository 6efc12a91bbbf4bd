from tests.support.stores import kit, log, runtime, start_worker, url  # noqa: F401
