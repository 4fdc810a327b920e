"""Postgres: connections, the pool, Core tables, migrations, LISTEN and the query coalescer."""
