from django.tasks import task

from tests.django.suite.shop.models import Note


@task
def add(a, b=0):
    Note.objects.create(text=f"{a}+{b}")
    return a + b


@task
async def count_notes():
    return await Note.objects.acount()


@task(takes_context=True)
def own_id(context):
    return [context.task_result.id, context.attempt]


@task
def fail():
    raise Note.DoesNotExist("no such note")
