from tests.dramatiq import rig


class TestSQS(rig.DramatiqConformance):
    @staticmethod
    def place(request):
        url = request.getfixturevalue("moto_server").broker_url
        return rig.with_options(url, prefix=rig.unique(), lease=3), rig.REAL_QUEUES


class TestSQSWithStore(TestSQS):
    stored = True
