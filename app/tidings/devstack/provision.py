"""Generates the secrets and configures the private servers that the environment does not provide."""

import json
import secrets
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial

from tidings.devstack.data_dir import DataDir, write_private_file
from tidings.devstack.ports import find_free_port
from tidings.devstack.servers import PrivatePostgres, PrivateRedis, build_postgres_url, build_redis_url
from tidings.errors import TidingsError

DATABASE = "tidings"


def _generate_secret() -> str:
    return secrets.token_hex(32)


@dataclass(slots=True, repr=False)
class GeneratedSettings:
    """Generated on the first run, and stored in generated.json."""

    api_key: str = field(default_factory=_generate_secret)
    ops_password: str = field(default_factory=_generate_secret)
    jwt_secret: str = field(default_factory=_generate_secret)
    vapid_private_key: str = field(default_factory=partial(secrets.token_urlsafe, 32))
    postgres_password: str = field(default_factory=_generate_secret)
    redis_password: str = field(default_factory=_generate_secret)
    postgres_port: int = 0
    redis_port: int = 0


@dataclass(frozen=True, slots=True, repr=False)
class Stack:
    environment: dict[str, str]
    postgres: PrivatePostgres | None
    redis: PrivateRedis | None


def prepare_stack(data_dir: DataDir, provided: Mapping[str, str], pass_fds: tuple[int, ...]) -> Stack:
    path = data_dir.path / "generated.json"
    try:
        generated = GeneratedSettings(**json.loads(path.read_bytes()) if path.exists() else {})
    except ValueError, TypeError:
        raise TidingsError(
            f"{path} is corrupt; restore it, because it contains the database password"
        ) from None
    environment = {
        "TIDINGS_API_KEY": generated.api_key,
        "TIDINGS_OPS_PASSWORD": generated.ops_password,
        "TIDINGS_JWT_SECRET": generated.jwt_secret,
        "TIDINGS_VAPID_PRIVATE_KEY": generated.vapid_private_key,
        **provided,
    }
    postgres = redis = None
    # A shell that has loaded the env file provides the private servers' URLs. They must still be started.
    private_url = build_postgres_url(generated.postgres_port, generated.postgres_password, DATABASE)
    if provided.get("TIDINGS_DATABASE_URL", private_url) == private_url:
        generated.postgres_port = find_free_port(generated.postgres_port)
        directory, log_path = data_dir.path / "postgres", data_dir.logs / "postgres.log"
        postgres = PrivatePostgres(
            directory, log_path, generated.postgres_port, generated.postgres_password, pass_fds
        )
        environment["TIDINGS_DATABASE_URL"] = postgres.get_url(DATABASE)
    private_url = build_redis_url(generated.redis_port, generated.redis_password)
    if provided.get("TIDINGS_REDIS_URL", private_url) == private_url:
        generated.redis_port = find_free_port(generated.redis_port)
        config_path, log_path = data_dir.path / "redis.conf", data_dir.logs / "redis.log"
        redis = PrivateRedis(config_path, log_path, generated.redis_port, generated.redis_password, pass_fds)
        environment["TIDINGS_REDIS_URL"] = redis.url
    write_private_file(path, json.dumps(asdict(generated), indent=2))
    return Stack(environment, postgres, redis)


def sync_webhook_secrets(
    data_dir: DataDir, names: Collection[str], environ: Mapping[str, str]
) -> dict[str, str]:
    """Store the variables in `names` that `environ` sets. Return those and the ones stored by earlier runs.

    A missing secret is not generated: the receiver would reject its signatures until the retries are exhausted.
    """
    path = data_dir.path / "webhook-secrets.json"
    try:
        stored = dict(json.loads(path.read_bytes())) if path.exists() else {}
    except ValueError, TypeError:
        raise TidingsError(
            f"{path} is not a JSON object; delete it and set the webhook secrets again"
        ) from None
    if from_environ := {name: environ[name] for name in names if environ.get(name, "").strip()}:
        stored |= from_environ
        write_private_file(path, json.dumps(stored, indent=2))
    return {name: stored[name] for name in names if name in stored}
