"""The WSGI application, configured from the environment. Only a gunicorn worker imports this."""

from gunicorn.errors import AppImportError

from tidings.errors import TidingsError
from tidings.settings import Settings
from tidings.web.app import create_app

try:
    app = create_app(Settings.from_env())
except TidingsError as error:
    # gunicorn prints AppImportError without a traceback, and exits.
    raise AppImportError(f"Error: {error}") from None
