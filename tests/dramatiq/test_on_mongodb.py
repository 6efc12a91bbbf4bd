from tests.dramatiq import rig


class TestMongo(rig.DramatiqConformance):
    @staticmethod
    def place(request):
        url = request.getfixturevalue("mongo_server").url
        return f"{url}/{rig.unique()}?lease=3", rig.REAL_QUEUES


class TestMongoWithStore(TestMongo):
    stored = True
