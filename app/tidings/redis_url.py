"""Redis URLs, as providers and other frameworks write them, converted to a client."""

import re
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from redis import Redis, RedisError, Sentinel
from redis.connection import parse_url

from tidings.errors import SettingsError

CONNECT_TIMEOUT_SECONDS = 2
SENTINEL_PORT = 26379

_REDIS_SCHEMES = {
    "redis": "redis",
    "rediss": "rediss",
    "valkey": "redis",
    "valkeys": "rediss",
    "unix": "unix",
}
_REDIS_URL_FORMAT = (
    "TIDINGS_REDIS_URL must look like redis://:password@host:6379/0, "
    "with any / ? # or % in the password percent-encoded"
)
_SENTINEL_URL = re.compile(
    r"(?P<scheme>\w+)\+sentinel://(?P<credentials>[^/?]*@)?(?P<hosts>[^/?]+)/?(?P<service>[^/?]*)(?P<rest>.*)"
)
_SENTINEL_URL_FORMAT = "TIDINGS_REDIS_URL lacks the Sentinel service; use redis+sentinel://:password@host1:26379,host2:26379/service/0"


def create_redis_client(url: str) -> Redis:
    """Opens no connection. An error never quotes the password."""
    try:
        if match := _SENTINEL_URL.fullmatch(url):
            redis = _create_sentinel_client(**match.groupdict(""))
        else:
            redis = Redis.from_url(_normalize_redis_url(url), socket_connect_timeout=CONNECT_TIMEOUT_SECONDS)
        # The constructor validates the query parameters, and opens no socket.
        redis.connection_pool.connection_class(**redis.connection_pool.connection_kwargs)
    except (ValueError, TypeError, RedisError) as error:
        # The message of a ValueError may quote part of an unencoded password.
        if match := re.search(r"(?:unexpected keyword argument|Invalid value for) '([\w.-]+)'", str(error)):
            message = f"TIDINGS_REDIS_URL has the unsupported query parameter '{match[1]}'"
            raise SettingsError(message) from None
        raise SettingsError(_REDIS_URL_FORMAT) from None
    return redis


def _create_sentinel_client(scheme: str, credentials: str, hosts: str, service: str, rest: str) -> Redis:
    """The credentials are those of the primary. The Sentinels use the same TLS options."""
    if not service:
        raise SettingsError(_SENTINEL_URL_FORMAT)
    primary_url = _normalize_redis_url(f"{scheme}://{credentials}primary{rest}")
    options = parse_url(primary_url)  # type: ignore[no-untyped-call]
    del options["host"]
    options["ssl"] = options.pop("connection_class", None) is not None
    options.setdefault("socket_connect_timeout", CONNECT_TIMEOUT_SECONDS)
    sentinel_options = {name: value for name, value in options.items() if name.startswith("ssl")}
    sentinel_options |= {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    # Short timeouts, so that an unresponsive Sentinel does not delay the query to the next one.
    sentinel_options |= {"socket_connect_timeout": 1, "socket_timeout": 1}
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    sentinels = [(str(address.hostname), address.port or SENTINEL_PORT) for address in addresses]
    redis: Redis = Sentinel(sentinels, sentinel_kwargs=sentinel_options).master_for(
        unquote(service), **options
    )
    return redis


def _normalize_redis_url(url: str) -> str:
    """Convert what providers and other frameworks write to what redis-py accepts."""
    parts = urlsplit(url)
    if "@" in parts.path + parts.query + parts.fragment and parts.scheme != "unix":
        raise SettingsError(_REDIS_URL_FORMAT)
    if not (scheme := _REDIS_SCHEMES.get(parts.scheme)):
        if not url.lower().startswith(f"{parts.scheme}://"):
            raise SettingsError(_REDIS_URL_FORMAT)
        raise SettingsError(
            f"TIDINGS_REDIS_URL has the unsupported scheme '{parts.scheme}'; use one of {', '.join(_REDIS_SCHEMES)}"
        )
    # redis-py would silently use database 0.
    if scheme != "unix" and not re.fullmatch(r"/?[0-9]*/?", parts.path):
        raise SettingsError("TIDINGS_REDIS_URL has a path that is not a database number")
    parameters = dict(parse_qsl(parts.query))
    parameters.pop("family", None)  # the IP version for ioredis; redis-py tries both
    if scheme == "redis" and parameters.get("ssl", "").lower() in ("true", "1"):
        scheme = "rediss"
    if scheme == "rediss" or parameters.get("ssl", "").lower() in ("false", "0"):
        parameters.pop("ssl", None)
    if "ssl_cert_reqs" in parameters:  # Celery writes CERT_REQUIRED
        parameters["ssl_cert_reqs"] = parameters["ssl_cert_reqs"].lower().removeprefix("cert_")
    return f"{scheme}://{parts.netloc}{parts.path}?{urlencode(parameters)}"
