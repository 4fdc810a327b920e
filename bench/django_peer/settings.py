"""A minimal production configuration: pooled connections, signed-cookie sessions, no unused middleware."""

import os

from psycopg.conninfo import conninfo_to_dict

_connection = conninfo_to_dict(os.environ["PEER_DATABASE_URL"])

SECRET_KEY = os.environ["PEER_SECRET"]
ALLOWED_HOSTS = ["127.0.0.1"]
ROOT_URLCONF = "bench.django_peer.urls"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "notifications"]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
]
SESSION_ENGINE = "django.contrib.sessions.backends.signed_cookies"
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
TIME_ZONE = "UTC"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": _connection.pop("dbname"),
        "OPTIONS": {**_connection, "pool": {"min_size": 2, "max_size": 8}},
    }
}
CHANNEL_LAYERS = {
    "default": {
        "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
        "CONFIG": {"hosts": [os.environ["PEER_REDIS_URL"]]},
    }
}
DJANGO_NOTIFICATIONS_CONFIG = {"USE_JSONFIELD": True}
LOGGING = {
    "version": 1,
    "handlers": {"console": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "disable_existing_loggers": False,
}
