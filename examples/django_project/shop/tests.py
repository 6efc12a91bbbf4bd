from django.test import TestCase
from taskferry.testing import Kit
from taskferry_django import result_group, runtime

from shop.models import Order


class OrderTests(TestCase):
    def setUp(self):
        self.kit = self.enterContext(Kit(runtime))

    def test_an_order_is_shipped(self):
        self.client.post("/", {"item": "tea", "quantity": 2})
        self.kit.drain()
        self.assertEqual(Order.objects.get().status, "shipped")
        self.assertEqual(result_group("orders"), ["Shipped 2 x tea"])

    def test_a_large_order_is_refused_after_its_retries(self):
        self.client.post("/", {"item": "tea", "quantity": 99})
        self.kit.advance("1m", tolerate=ValueError)
        self.assertEqual(Order.objects.get().status, "refused")
