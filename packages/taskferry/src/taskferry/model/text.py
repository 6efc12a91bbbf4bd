"""Text that is safe to store and to show."""

import re

from taskferry.model.errors import InvalidOption

LONGEST_NAME = 255


def storable(text: str, limit: int) -> str:
    """Any text, cut in the middle to `limit`, without the characters that databases refuse."""
    if len(text) > limit:
        text = f"{text[: limit // 2]}\n[{len(text) - limit} characters cut]\n{text[-limit // 2 :]}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def name(value: object, what: str) -> str:
    """Check a queue name, key or label."""
    if not isinstance(value, str) or not value.strip():
        raise InvalidOption(f"{what} must be text that is not blank, not {value!r:.80}.")
    if len(value) > LONGEST_NAME:
        raise InvalidOption(f"{what} has {len(value)} characters; the limit is {LONGEST_NAME}.")
    if not value.isprintable() and storable(value, LONGEST_NAME) != value:
        raise InvalidOption(f"{what}={value!r} holds a NUL or a lone surrogate. Remove it.")
    return value


def counted(number: int, noun: str = "job") -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def redact(text: str) -> str:
    """Hide the passwords, tokens and keys in any URLs, headers or named values within `text`."""
    # The repeats are bounded, so that long text takes linear time.
    text = re.sub(r"(://[^\s:/@]*:)\S{0,4096}@", r"\1***@", text)
    text = re.sub(r"(?i)\b(bearer )[\w.~+/=-]{8,}", r"\1***", text)
    names = r"(?:password|passwd|token|secret|(?:api|access|private|signing)[_-]?key)\w{0,32}"
    value = r"""(?:'[^']*'|"[^"]*"|[^\s&]+)"""
    return re.sub(rf"""(?i)({names}(?:\s*=\s*|['"]:\s*)){value}""", r"\1***", text)
