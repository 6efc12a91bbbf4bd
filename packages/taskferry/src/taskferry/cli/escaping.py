"""Text that a terminal or a browser will show, and not obey."""

import re

# Control characters, the marks that reorder a line, and what no encoding can write. A carriage
# return is harmless just before a line feed.
_UNSAFE = re.compile("(?!\r\n)[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(value: object) -> str:
    """The value as text, with anything that could steer a terminal spelled out."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def one_line(value: object) -> str:
    return plain(value).replace("\n", "\\n").replace("\r", "\\r").replace("\t", "\\t")
