"""Django's set-up cannot be undone, so the tests in suite/ get a process of their own.

To run them directly: SUITE_DATABASE=sqlite pytest tests/django/suite (or =postgres).
"""

import os

collect_ignore = ["ported_project"] + ["suite"] * ("SUITE_DATABASE" not in os.environ)
