import pytest

from tests.dramatiq.rig import Rig, unique, with_options


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as rig:
        yield rig
    print(rig.output())


@pytest.fixture
def redis_url(redis_server):
    return with_options(redis_server.url, namespace=unique(), lease=2)
