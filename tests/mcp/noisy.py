"""An application without a store, which prints as it loads and exits."""

import atexit
import os

from tests.mcp import app  # noqa: F401
from tests.mcp.stateless import runtime  # noqa: F401

print("loading")
os.write(1, b"loading, below Python\n")
atexit.register(print, "leaving")
