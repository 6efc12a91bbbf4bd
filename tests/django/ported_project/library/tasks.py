from library.models import Event


def log(kind, *values):
    Event.objects.create(kind=kind, text=repr(values))


def shout(book):
    return book.title.upper()


def fine(days, rate=2):
    if days < 0:
        raise ValueError("not overdue")
    return days * rate


def remind(who, due):
    log("reminder", who, due)


def report(task):
    outcome = task.result if task.success else task.result.partition(" : ")[0]
    log("hook", task.name, task.func, task.args, task.kwargs, task.success, outcome, task.group)
