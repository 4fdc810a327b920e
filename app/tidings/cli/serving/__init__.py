"""The gunicorn integration. It is imported before gevent patches, so it must not import psycopg or ssl."""
