from django.db import models


class Order(models.Model):
    item = models.CharField(max_length=100)
    quantity = models.PositiveIntegerField(default=1)
    status = models.CharField(max_length=20, default="new", editable=False)

    def __str__(self):
        return f"{self.quantity} x {self.item}"
