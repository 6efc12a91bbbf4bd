"""Who may look, and who may act. Every request passes through here."""

import hmac
import inspect
import re
from base64 import b64decode
from collections.abc import Awaitable, Callable, Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address

from starlette.concurrency import run_in_threadpool
from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from taskferry import ConfigError

Authorize = Callable[[Request], bool | Awaitable[bool]]

_SHORTEST_TOKEN = 16
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d+)?", re.ASCII)
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    address = _address(host)
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return address.is_loopback if address else host == "localhost"


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _host_name(header: str) -> str:
    """The name in a Host header, without the port, or "" if it is malformed."""
    match = _HOST.fullmatch(header.strip().lower())
    return (match[1] or match[2]) if match else ""


class Guard:
    def __init__(
        self,
        allow_writes: bool,
        token: str | None,
        authorize: Authorize | None,
        allowed_hosts: Iterable[str],
    ) -> None:
        if token is not None and not (
            isinstance(token, str) and re.fullmatch(f"[!-~]{{{_SHORTEST_TOKEN},}}", token.strip())
        ):
            raise ConfigError(
                f"The dashboard's token must be {_SHORTEST_TOKEN} or more ASCII characters, "
                "without spaces. Make one with `openssl rand -hex 16`."
            )
        if not isinstance(allow_writes, bool):
            raise ConfigError(f"allow_writes={allow_writes!r} must be True or False.")
        if not (authorize is None or callable(authorize)):
            raise ConfigError("authorize= takes a function of the request, which returns True.")
        self._allow_writes = allow_writes
        self._token = None if token is None else token.strip().encode()
        self._authorize = authorize
        self._local_only = token is None and authorize is None
        self._hosts = set()
        for host in [allowed_hosts] if isinstance(allowed_hosts, str) else allowed_hosts:
            if not (name := _host_name(host)):
                raise ConfigError(
                    "An allowed host is a plain name such as 'jobs.example.com', "
                    "with no scheme, path or wildcard."
                )
            if self._local_only and not is_loopback(name):
                raise ConfigError(f"Serving the dashboard as {name!r} needs a token. Give one.")
            self._hosts.add(name)

    async def __call__(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = await self._refusal(request) or await call_next(request)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    async def _refusal(self, request: Request) -> Response | None:
        if not self._knows(_host_name(request.headers.get("host", ""))):
            return PlainTextResponse(
                "The dashboard does not answer to this Host. Name it with --allowed-host "
                "(allowed_hosts= in Python), and set a token.",
                400,
            )
        if self._local_only and not _is_local(request):
            return PlainTextResponse(
                "Without a token, the dashboard answers only this machine, and no proxy.", 403
            )
        if self._token is not None and not hmac.compare_digest(_credential(request), self._token):
            return PlainTextResponse(
                "Give the dashboard's token as the password, with any user name, "
                "or as a bearer token.",
                401,
                {"WWW-Authenticate": 'Basic realm="Taskferry"'},
            )
        if self._authorize is not None:
            verdict = await run_in_threadpool(self._authorize, request)
            if (await verdict if inspect.isawaitable(verdict) else verdict) is not True:
                return PlainTextResponse("You are not allowed to see this dashboard.", 403)
        if request.method in ("GET", "HEAD"):
            return None
        if not self._allow_writes:
            return PlainTextResponse(
                "The dashboard is read-only. Start it with --allow-writes "
                "(allow_writes=True in Python).",
                403,
            )
        if not _is_same_origin(request):
            return PlainTextResponse("Actions must come from the dashboard's own pages.", 403)
        return None

    def _knows(self, host: str) -> bool:
        # DNS rebinding needs a name, so a bare address is safe wherever strangers are kept out.
        by_address = not self._local_only and _address(host) is not None
        return by_address or is_loopback(host) or host in self._hosts


def _is_local(request: Request) -> bool:
    # Anyone can write "Host: localhost", and the app that mounts this one may be public.
    direct = not any(header in request.headers for header in _PROXY_HEADERS)
    return direct and request.client is not None and is_loopback(request.client.host)


def _credential(request: Request) -> bytes:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode()
    try:
        return b64decode(value).partition(b":")[2].strip() if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


def _is_same_origin(request: Request) -> bool:
    """No page can forge these headers. Browsers send the first only over HTTPS and loopback."""
    if (site := request.headers.get("sec-fetch-site")) is not None:
        return site == "same-origin"
    return request.headers.get("origin", "").partition("://")[2] == request.headers["host"]
