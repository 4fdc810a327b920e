"""`gunicorn wsgi:app`, which takes its settings from gunicorn.conf.py."""

from tidings.cli.serving.wsgi import app

__all__ = ["app"]
