"""Postgres and Redis that accept only TLS, with certificates that Tidings verifies."""

import shutil
from contextlib import ExitStack, closing

import pytest

from tests.support.certificates import create_certificate
from tests.support.commands import invoke_tidings
from tests.support.ports import allocate_port
from tests.support.servers import execute_sql, start_postgres
from tests.support.service import Service
from tidings.devstack.binaries import find_redis
from tidings.devstack.process import ChildProcess

REDIS_CONFIG = """
bind 127.0.0.1
port 0
tls-port {port}
tls-cert-file {certificate}
tls-key-file {key}
tls-auth-clients no
save ""
"""


@pytest.fixture(scope="module")
def tls_env(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tls")
    certificate, key = create_certificate(directory)
    with ExitStack() as stack:
        postgres = start_postgres(directory)
        stack.callback(postgres.stop)
        execute_sql(postgres.get_url(), "ALTER SYSTEM SET ssl = on")
        postgres.stop()
        data_directory = postgres.data_directory
        for source, name in ((certificate, "server.crt"), (key, "server.key")):
            shutil.chown(shutil.copy(source, data_directory / name), data_directory.stat().st_uid)
        (data_directory / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
        postgres.start()

        port, config = allocate_port(), directory / "redis.conf"
        config.write_text(REDIS_CONFIG.format(port=port, certificate=certificate, key=key))
        redis = ChildProcess("redis", [find_redis(), config], directory / "redis.log", cwd=directory)
        redis.is_ready = lambda: "Ready to accept" in redis.log_path.read_text()
        stack.callback(redis.stop)
        redis.start()
        yield {
            "TIDINGS_DATABASE_URL": f"{postgres.get_url()}?sslmode=verify-full&sslrootcert={certificate}",
            "TIDINGS_REDIS_URL": f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={certificate}",
        }


def test_event_is_delivered_over_tls(tls_env, tmp_path):
    with closing(Service(tmp_path, tls_env)) as service:
        service.start_up(["--web-workers", "1"])
        assert service.get_inbox().send("ACCOUNT_WELCOME")["resolution"] == "delivered"


def test_other_certificate_authority_is_rejected(tls_env, tmp_path):
    other_certificate, _ = create_certificate(tmp_path)
    env = {name: f"{url.rpartition('=')[0]}={other_certificate}" for name, url in tls_env.items()}
    lines = invoke_tidings("doctor", env=env).stdout.splitlines()
    for check_name in ("database", "redis"):
        assert any(f" {check_name} " in line and "certificate verify failed" in line for line in lines), lines
