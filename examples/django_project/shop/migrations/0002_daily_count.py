from django.db import migrations
from taskferry_django import schedule
from taskferry_django.models import Schedule


def add(apps, editor):
    schedule("shop.tasks.count_orders", name="Count orders", schedule_type="C", cron="15 7 * * *")


def remove(apps, editor):
    Schedule.objects.filter(name="Count orders").delete()


class Migration(migrations.Migration):
    dependencies = (("shop", "0001_initial"), ("taskferry_django", "0001_initial"))
    operations = (migrations.RunPython(add, remove),)
