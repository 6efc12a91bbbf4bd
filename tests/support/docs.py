"""Reading the code blocks of a documentation page."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]

_BLOCK = re.compile(r"^(?:<!-- not run: (\S+) -->\n+)?```(\w*)\n(.*?)^```$", re.M | re.S)


def marked_blocks(page):
    """Yield each block's language and text, and the test that covers it if it is not run here."""
    path = next(path for path in (ROOT / page, ROOT / "docs" / page) if path.exists())
    for covered_by, language, text in _BLOCK.findall(path.read_text()):
        yield language, text, covered_by


def blocks(page):
    """Yield each block's language and text. `page` is a path, or a name in docs/."""
    for language, text, _ in marked_blocks(page):
        yield language, text
