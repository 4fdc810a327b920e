release: tidings migrate
web: gunicorn wsgi:app --bind ${HOST:-0.0.0.0}:${PORT:-8000}
worker: tidings worker
