"""Templates, and how values read in them."""

from datetime import UTC, datetime
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from taskferry import Capability, Runtime, State
from taskferry.cli import plain
from taskferry.model.durations import span
from taskferry.model.text import redact


class Renderer:
    def __init__(self, runtime: Runtime, allow_writes: bool) -> None:
        self._templates = Environment(
            loader=PackageLoader("taskferry_web"),
            autoescape=True,
            undefined=StrictUndefined,
            finalize=_visible,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.filters.update(
            number=number, compact=compact, duration=span, relative=relative
        )
        self._templates.globals.update(
            State=State,
            allow_writes=allow_writes,
            # Only a store gives an engine workflows.
            storeless={
                name: Capability.STATE in runtime.capabilities(name)
                for name in runtime.config.backends
                if Capability.WORKFLOW not in runtime.capabilities(name)
            },
            backends=list(runtime.config.backends),
        )

    def __call__(
        self, request: Request, page: str, status: int = 200, /, **values: object
    ) -> Response:
        html = self._templates.get_template(f"{page}.html").render(
            values,
            page=page,
            query=request.query_params,
            url=lambda path, **query: escape(url(request, path, **query)),
        )
        return HTMLResponse(html, status)


def url(request: Request, path: str, /, **query: object) -> str:
    """The address of one of the dashboard's pages, wherever that is mounted."""
    given = {name: value for name, value in query.items() if value is not None}
    root = request.scope.get("root_path", "").rstrip("/")
    return quote(root + path) + (f"?{urlencode(given)}" if given else "")


def _visible(value: object) -> object:
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return plain(redact(value))


def number(value: float, exact: bool = True) -> str:
    # Only large counts are ever estimated.
    if not exact and value > 8000:
        return f"about {compact(value)}"
    return f"{value:,.2f}".rstrip("0").rstrip(".")


def compact(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{number(value / size)}{suffix}"
    return number(value)


def relative(moment: datetime) -> str:
    age = int((datetime.now(UTC) - moment).total_seconds())
    if not age:
        return "just now"
    return f"{span(age)} ago" if age > 0 else f"in {span(-age)}"
