from django.db import transaction
from taskferry_django import async_task

from shop.models import Order

IN_STOCK = 10


@transaction.atomic
def place(order):
    """Save the order and queue its job: both, or neither."""
    order.save()
    async_task(ship, order, hook=record_outcome, task_name=f"Ship {order}", group="orders")


def ship(order):
    if order.quantity > IN_STOCK:
        raise ValueError(f"Only {IN_STOCK} of {order.item} are in stock.")
    return f"Shipped {order}"


def record_outcome(task):
    (order,) = task.args
    order.status = "shipped" if task.success else "refused"
    order.save()


def count_orders():
    return Order.objects.count()
