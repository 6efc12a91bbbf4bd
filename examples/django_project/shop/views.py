from django.forms import modelform_factory
from django.shortcuts import redirect, render

from shop.models import Order
from shop.tasks import place

OrderForm = modelform_factory(Order, fields=["item", "quantity"])


def orders(request):
    form = OrderForm(request.POST or None)
    if form.is_valid():
        place(form.instance)
        return redirect("orders")
    latest = Order.objects.order_by("-id")[:20]
    return render(request, "shop/orders.html", {"form": form, "orders": latest})
