"""Helpers for testing tasks and backends."""
