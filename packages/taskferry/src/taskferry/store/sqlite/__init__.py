"""The store on the standard library's SQLite."""

from taskferry.store.sqlite.dialect import SQLite

__all__ = ["SQLite"]
