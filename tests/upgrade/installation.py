"""A least-privilege installation: what the snapshot's generator and the tests both set up."""

import secrets
import subprocess
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.channels.receiver import SECRET
from tests.support.commands import run_tidings
from tests.support.servers import execute_sql, start_redis
from tests.support.service import Service

SNAPSHOT_DIRECTORY = Path(__file__).parent / "snapshot"
OWNER, RUNTIME, HOST = "tidings_owner", "tidings_runtime", "application"
_PASSWORD = secrets.token_hex(16)


def build_role_url(admin_url, role):
    parts = urlsplit(admin_url)
    return parts._replace(netloc=f"{role}:{_PASSWORD}@{parts.hostname}:{parts.port}").geturl()


def run_psql(postgres, url, script):
    command = [postgres.bin / "psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", url]
    result = subprocess.run(command, input=script, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr


def create_roles(postgres, admin_url, roles_script):
    run_psql(postgres, admin_url, roles_script)
    execute_sql(admin_url, f"CREATE ROLE {HOST} LOGIN IN ROLE tidings_host")
    for role in (OWNER, RUNTIME, HOST):
        execute_sql(admin_url, f"ALTER ROLE {role} PASSWORD '{_PASSWORD}'")


class Installation(Service):
    """Its processes connect as RUNTIME."""

    def __init__(self, directory, admin_url, redis):
        env = {
            "TIDINGS_DATABASE_URL": build_role_url(admin_url, RUNTIME),
            "TIDINGS_REDIS_URL": redis.url,
            "TIDINGS_RATE_LIMIT": "0",
            "HOOK_SECRET": SECRET,
            **{
                f"TIDINGS_{name}": secrets.token_hex(32) for name in ("API_KEY", "OPS_PASSWORD", "JWT_SECRET")
            },
        }
        super().__init__(directory, env, redis=redis)
        self.admin_url = admin_url
        self.owner_url = build_role_url(admin_url, OWNER)
        self.host_url = build_role_url(admin_url, HOST)

    def run_migration(self, **env):
        """Run the current `tidings migrate` as OWNER, in a subprocess, because a test calls this from a thread."""
        result = run_tidings("migrate", env={**self.env, "TIDINGS_DATABASE_URL": self.owner_url, **env})
        assert result.returncode == 0, result.stderr

    def fetch_json(self, method, path, body=None):
        """Call /api/v1 and return the JSON of a successful response."""
        response = self.call_api(method, f"/api/v1{path}", json=body)
        assert response.ok, response.text
        return response.json() if response.content else None

    def fetch_response(self, request):
        """`request` is "api_key PATH" or "KIND:ID PATH", where PATH is relative to that caller's API."""
        caller, _, path = request.partition(" ")
        if caller == "api_key":
            return self.fetch_json("GET", path)
        return self.get_inbox(*caller.split(":")).get(path)


@contextmanager
def open_installation(directory, admin_url):
    with ExitStack() as stack:
        redis = start_redis(directory)
        stack.callback(redis.stop)
        yield stack.enter_context(closing(Installation(directory, admin_url, redis)))
