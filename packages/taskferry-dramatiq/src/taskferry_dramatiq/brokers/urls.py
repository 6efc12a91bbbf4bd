"""Reading broker URLs without ever repeating their secrets."""

import math
import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from taskferry.model.durations import seconds
from taskferry.model.errors import ConfigError, suggestion

_ENCODE = "Percent-encode any '/', '?', '#' or '@' in a password (%2F, %3F, %23, %40)."


def without_secrets(text: str, secrets: Iterable[str | None]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


class BrokerURL:
    """A URL whose query options are taken out by name; the rest belong to the engine's library."""

    def __init__(self, url: str) -> None:
        if not isinstance(url, str) or not re.match(r"\s*[A-Za-z][A-Za-z0-9+]*://", url):
            raise ConfigError("The broker must be a URL, such as redis://localhost:6379.")
        try:
            self.parts = parts = urlsplit(url.strip())
        except ValueError:
            raise ConfigError(f"The broker URL is malformed. {_ENCODE}") from None
        hosts = parts.netloc.rpartition("@")[2]
        # Otherwise part of a password would be taken for an address, and shown in errors.
        if (
            "@" in parts.path + parts.query
            or parts.fragment
            or not re.fullmatch(r"(?:(?:\[[^]]+]|[^:,\[])(?::\d+)?,?)*", hosts)
        ):
            raise ConfigError(f"The broker URL has no clear host and port. {_ENCODE}")
        self.scheme = parts.scheme
        self.user = unquote(parts.username or "")
        self.password = unquote(parts.password or "")
        self.options = dict(parse_qsl(parts.query, keep_blank_values=True))
        self.secrets = [self.password, parts.password or ""] + [
            value
            for name, value in self.options.items()
            if re.search("password|token|secret|properties", name, re.IGNORECASE)
        ]

    def take(self, name: str, default: str = "") -> str:
        for given in self.options:
            if given.strip().lower() == name:
                return self.options.pop(given).strip()
        return default

    def take_lease(self, default: int, shortest: int = 1, longest: int = 43_200) -> int:
        """Whole seconds that a silent worker keeps its messages."""
        lease = math.ceil(seconds(self.take("lease", str(default)), "lease"))
        if not shortest <= lease <= longest:
            raise ValueError(f"lease must be between {shortest} and {longest} seconds")
        return lease

    def refuse_others(self, *known: str) -> None:
        if self.options:
            name = next(iter(self.options))
            raise ValueError(f"it has no option {name!r}. {suggestion(name, known)}")

    def with_defaults(self, **defaults: object) -> str:
        """The URL for the engine's library: the options not taken, and defaults for the unset."""
        given = {name.lower() for name in self.options}
        unset = {name: value for name, value in defaults.items() if name.lower() not in given}
        query = urlencode(unset | self.options, quote_via=quote)
        return f"{self.scheme}://{self.parts.netloc}{self.parts.path or '/'}?{query}"

    def error(self, cause: str) -> ConfigError:
        cause = without_secrets(cause, self.secrets)
        return ConfigError(f"The {self.scheme}:// broker URL cannot be used: {cause}")
