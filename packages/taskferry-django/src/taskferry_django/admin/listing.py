"""Finding, counting and paging a list's jobs, without reading every job of a long one."""

from contextlib import suppress
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.views.main import ORDER_VAR, PAGE_VAR, SEARCH_VAR
from django.core.paginator import Paginator
from django.db.models.expressions import RawSQL
from django.http import HttpRequest
from django.utils.html import format_html
from taskferry import InvalidOption, State, TaskNotFound
from taskferry.model import ids

from taskferry_django.admin.base import StoreAdmin
from taskferry_django.conf import current, setting

# Up to this many jobs can be sorted or searched while someone waits.
_FEW = 5_000


def _backend() -> str | None:
    """The one whose jobs the models read."""
    for each in current().backends.stored:
        if getattr(each.store.dialect, "alias", None) == setting().database:
            return each.name
    return None


def _counts(request: Any, model: Any) -> dict[tuple[str, State], int]:
    """The model's jobs by queue and state, counted once for each request."""
    if not hasattr(request, "taskferry_stats"):
        most = _FEW + 1 if _is_bounded(request) else None
        request.taskferry_stats = current().jobs.stats(_backend(), state=model.states, at_most=most)
    return {
        (queue, state): count
        for queue, states in request.taskferry_stats.queues.items()
        for state, count in states.items()
    }


def _listed(request: HttpRequest, model: Any) -> int:
    """How many jobs the queue and state filters leave."""
    queue, state = request.GET.get("queue"), request.GET.get("state")
    return sum(
        count
        for key, count in _counts(request, model).items()
        if key == (queue or key[0], state or key[1])
    )


def _asked(request: HttpRequest) -> set[str]:
    """The request's parameters that no index answers."""
    given = {key for key in request.GET if request.GET.get(key, "").strip()}
    return given - {"queue", "state", Reach.parameter_name, PAGE_VAR}


def _is_bounded(request: HttpRequest) -> bool:
    return bool(_asked(request)) and not request.GET.get(Reach.parameter_name)


class QueueFilter(admin.SimpleListFilter):
    title = parameter_name = "queue"
    field, position = "cluster", 0

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        names = {str(key[self.position]) for key in _counts(request, model_admin.model)}
        return [(name, name) for name in sorted(names | {self.value() or ""}) if name]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return queryset.filter(**{self.field: self.value()}) if self.value() else queryset


class StateFilter(QueueFilter):
    title = parameter_name = "state"
    field, position = "state", 1


class Reach(admin.SimpleListFilter):
    """Keeps sorting, searching and dates to a long list's newest jobs, unless all are asked for."""

    title, parameter_name = "jobs to sort and search", "reach"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("all", "All (slow)")] if _listed(request, model_admin.model) > _FEW else []

    def choices(self, changelist: Any) -> Any:
        usual, everything = super().choices(changelist)
        return [{**usual, "display": f"The newest {_FEW:,}"}, everything]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        if not _is_bounded(request):
            return queryset
        term = request.GET.get(SEARCH_VAR, "").strip()
        if ids.parse(term.lower()) is not None:
            return queryset
        if request.method == "GET":
            _offer_all(request, term)
        return queryset.with_ids(_within_reach(request, queryset.model, term))


def _within_reach(request: HttpRequest, model: Any, term: str) -> list[str]:
    """The newest jobs, and those of any age whose name, function or group is just `term`."""
    filters: dict[str, Any] = {
        "state": request.GET.get("state") or model.states,
        "queue": request.GET.get("queue") or None,
        "backend": _backend(),
        "limit": _FEW,
    }
    # Jobs ticked for an action may have been pushed out of reach since the list was drawn.
    exact = [id for id in request.POST.getlist(ACTION_CHECKBOX_NAME) if ids.parse(id)]
    jobs = current().jobs
    if term and "\0" not in term:
        named = model.objects.by_scanning().filter(name=term)
        exact += named.values_list("id", flat=True)[:_FEW]
        for field in ("task", "group"):
            # The term may be no possible name of a task or group.
            with suppress(InvalidOption, TaskNotFound):
                exact += jobs.ids(**{field: term, **filters})
    return exact + jobs.ids(**filters)


def _offer_all(request: HttpRequest, term: str) -> None:
    query = request.GET.copy()
    query[Reach.parameter_name] = "all"
    note = format_html(
        'This covers the newest {} jobs{}. <a href="?{}">Look at them all</a>, more slowly.',
        f"{_FEW:,}",
        f", and up to {_FEW:,} exact matches of any age" if term else "",
        query.urlencode(),
    )
    messages.warning(request, note, fail_silently=True)


class _IdsFirst(Paginator):  # type: ignore[type-arg]
    """A sort would work out every column of every row that it passes over."""

    def page(self, number: int | str) -> Any:
        page: Any = super().page(number)
        jobs: Any = self.object_list
        start, stop = max(page.start_index() - 1, 0), page.end_index()
        chosen = jobs.values_list("id", flat=True)
        if start > self.count // 2:
            # The last pages are nearer from the other end.
            chosen, start, stop = chosen.reverse(), self.count - stop, self.count - start
        own = jobs.model.objects.by_scanning().filter(id__in=list(chosen[start:stop]))
        page.object_list = own.order_by(*jobs.query.order_by)
        return page


class JobList(StoreAdmin):
    paginator = _IdsFirst
    search_fields = ("name", "func", "group")
    search_help_text = "A job's id, or part of its name, function or group."
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    list_per_page = 50

    def _is_short(self, request: HttpRequest) -> bool:
        return _listed(request, self.model) <= _FEW

    def _is_few(self, request: HttpRequest) -> bool:
        return _is_bounded(request) or self._is_short(request)

    def get_queryset(self, request: HttpRequest) -> Any:
        jobs, match = self.model.objects, request.resolver_match
        is_list = match is not None and str(match.url_name).endswith("_changelist")
        return jobs.all() if is_list and self._is_short(request) else jobs.by_scanning()

    def get_ordering(self, request: HttpRequest) -> Any:
        # Given a bare id, planners would walk the whole table to save sorting a few rows.
        return [RawSQL("id + 0", ()).desc()] if self._is_few(request) else ["-id"]

    def get_paginator(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        paginator = super().get_paginator(request, *args, **kwargs)
        if _asked(request) <= {ORDER_VAR} and not self._is_few(request):
            vars(paginator)["count"] = _listed(request, self.model)
        return paginator

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        if ids.parse(id := search_term.strip().lower()) is not None:
            return queryset.filter(id=id), False
        return super().get_search_results(request, queryset, search_term)
