"""Runs nginx and PgBouncer for tests."""

import shutil
import socket
from contextlib import contextmanager
from pathlib import Path

from tests.support.commands import ROOT
from tidings.devstack.account import ServerAccount
from tidings.devstack.process import ChildProcess

NGINX = """
daemon off;
pid nginx.pid;
error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    include tidings.conf;
}
"""
PGBOUNCER = """
[databases]
* = host=127.0.0.1 port={postgres_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {directory}/users
max_client_conn = 300
tcp_keepidle = 5
tcp_keepintvl = 2
tcp_keepcnt = 3
tcp_user_timeout = 20000
"""


def run_nginx(directory, port, web_ports, tls_files=None):
    """Use deploy/nginx.conf, changing only its ports and listen address.

    `tls_files` has the text of fullchain.pem and privkey.pem, and enables the file's TLS lines.
    """
    site_config = (ROOT / "deploy/nginx.conf").read_text()
    listen_line = f"listen 127.0.0.1:{port}{' ssl' if tls_files else ''};"
    site_config = site_config.replace("listen 80;", listen_line)
    if tls_files:
        site_config = site_config.replace("# ssl_", "ssl_").replace("/etc/ssl/tidings/", "")
    for default_port, web_port in zip((8001, 8002), web_ports, strict=True):
        assert f"127.0.0.1:{default_port} " in site_config
        site_config = site_config.replace(f"127.0.0.1:{default_port} ", f"127.0.0.1:{web_port} ")
    files = {"nginx.conf": NGINX, "tidings.conf": site_config, **(tls_files or {})}
    return _run_server(
        "nginx", ["-e", "stderr", "-p", "{directory}/", "-c", "nginx.conf"], directory, files, port
    )


def run_pgbouncer(directory, port, postgres_port, user, password, **settings):
    """With `server_round_robin`, consecutive transactions of one client run on different server connections."""
    settings = {"pool_mode": "transaction", "default_pool_size": 10, "server_round_robin": 1} | settings
    config = PGBOUNCER.format(postgres_port=postgres_port, port=port, directory="{directory}")
    config += "".join(f"{name} = {value}\n" for name, value in settings.items())
    files = {"pgbouncer.ini": config, "users": f'"{user}" "{password}"\n'}
    return _run_server("pgbouncer", ["{directory}/pgbouncer.ini"], directory, files, port)


@contextmanager
def _run_server(name, args, parent, files, port):
    program = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    assert program, f"{name} is not on PATH; `make test` installs it"
    directory, account = parent / name, ServerAccount()
    directory.mkdir()
    account.take_ownership(directory)
    with account.open_directory(directory) as (path, descriptors):
        for file, text in files.items():
            (directory / file).write_text(text.replace("{directory}", path))
        argv, options = account.build_command(
            Path(program), *(arg.replace("{directory}", path) for arg in args)
        )
        process = ChildProcess(name, argv, parent / f"{name}.log", pass_fds=descriptors, **options)
        process.is_ready = lambda: _is_listening(port)
        try:
            process.start()
            yield process
        finally:
            process.stop()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
