"""Tasks for the PostgreSQL tests, beyond those of the conformance suite."""

import psycopg


def count_orders(url):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT count(*) FROM orders").fetchone()[0]
