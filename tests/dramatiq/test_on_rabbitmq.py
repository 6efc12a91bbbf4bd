from tests.dramatiq import rig


class TestRabbit(rig.DramatiqConformance):
    @staticmethod
    def place(request):
        return request.getfixturevalue("rabbit_server").url, {"queue_name": rig.unique()}


class TestRabbitWithStore(TestRabbit):
    stored = True
