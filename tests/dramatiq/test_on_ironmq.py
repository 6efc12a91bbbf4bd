from tests.dramatiq import rig


class TestIron(rig.DramatiqConformance):
    @staticmethod
    def place(request):
        url = request.getfixturevalue("iron_server").url
        return rig.with_options(url, lease=3), {"queue_name": rig.unique()}


class TestIronWithStore(TestIron):
    stored = True
