"""No argument, token, secret or URL is logged, on success or on failure."""

import base64
import secrets
import socket
from urllib.parse import urlsplit

from tests.support.operator import Operator, find_log_lines, publish_by_sql
from tests.support.ports import allocate_port
from tests.support.sockets import RawSocket, Socket
from tests.support.waiting import wait_until

MARKER = "zq" + secrets.token_hex(6)
CATALOG = f"""
[webhooks.mail]
url = "http://127.0.0.1:{allocate_port()}/{MARKER}?key={MARKER}"
secret_env = "MAIL_SECRET"
"""
# A constraint error quotes the whole row, including its arguments.
FAILING_CONSTRAINTS = """
    ALTER TABLE tidings.notifications ADD CHECK (type <> 'NEW_DEVICE_LOGIN');
    ALTER TABLE tidings.recipients ADD CHECK (id <> 'invalid');
"""


def publish_valid_and_invalid_events(service, inbox):
    actor = {"id": "5", "name": MARKER, "avatar": f"https://pictures.invalid/{MARKER}"}
    inbox.send("ACCOUNT_WELCOME", args={"name": MARKER}, actor=actor)
    assert MARKER in inbox.list_items()[0]["title"] + inbox.list_items()[0]["body"]
    assert inbox.send("NEW_DEVICE_LOGIN", args={"device": MARKER})["state"] == "failed"
    account = {"kind": "account", "id": "unknown"}
    for event in (
        {"type": "sync.failed", "to": account, "args": {"subject": MARKER}},
        {"type": "sync.failed", "to": account, "args": {"subject": f"password={MARKER}"}},
        {"type": "DAILY_DIGEST", "to": inbox.to, "args": {"count": MARKER, MARKER: 1}},
        {"type": "ACCOUNT_WELCOME", "to": inbox.to, "args": {"name": f"{MARKER}\0"}},
    ):
        service.call_api("POST", "/api/v1/events", json=event)
        publish_by_sql(service, **event)
    service.call_api("POST", "/api/v1/events", data=f'{{"args": "{MARKER}')
    failed = service.call_api("PUT", "/api/v1/recipients/user/invalid", json={"attributes": {"note": MARKER}})
    assert failed.status_code == 500
    assert find_log_lines(service, request_id=failed.headers["X-Request-Id"], message="a request failed")


def send_misplaced_credentials(service, inbox):
    for credential in (inbox.token, service.env["TIDINGS_API_KEY"], MARKER):
        service.send_request("GET", f"/api/notifications?access_token={credential}")
        service.send_request("GET", f"/{credential}", headers={"Referer": f"https://a.invalid/{credential}"})
        service.call_api("GET", f"/api/v1/events/{credential}", headers={"User-Agent": credential})
        service.send_request("GET", "/ops/", auth=("ops", credential))
        service.send_request(
            "GET", "/api/admin/notifications", headers={"Authorization": f"Bearer {credential}"}
        )
        with RawSocket(f"{service.ws_url}?token={credential}") as raw:
            raw.send("CONNECT", {"accept-version": "1.2", "passcode": f"{credential}x"})
            wait_until(lambda raw=raw: raw.frames)
        for text in (f"GET {credential} HTTP/1.1\r\n\r\n", f"GET / HTTP/1.1\r\nBearer {credential}\r\n\r\n"):
            with socket.create_connection(("127.0.0.1", service.port), timeout=30) as client:
                client.sendall(text.encode())
                assert b" 400 " in client.recv(100)
    service.send_request("GET", "/healthz", headers={"X-Request-Id": inbox.token})


def test_logs_contain_no_private_value(start_service):
    webhook_secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    # Without URLs, `up` runs Postgres and Redis itself, so their logs are searched too.
    env = {"TIDINGS_DATABASE_URL": None, "TIDINGS_REDIS_URL": None, "TIDINGS_RETRY_DELAYS": "0"}
    service = start_service(["marketplace", "backoffice", CATALOG], env | {"MAIL_SECRET": webhook_secret})
    inbox, operator = service.get_inbox(), Operator(service)
    service.execute_sql(FAILING_CONSTRAINTS)
    with Socket(inbox) as listener:
        publish_valid_and_invalid_events(service, inbox)
        listener.wait_for_count(3)  # includes the name with a NUL, by HTTP and by SQL
        send_misplaced_credentials(service, inbox)
        operator.get_text("/explain", kind="user", id=MARKER)
        wait_until(
            lambda: [line for line in find_log_lines(service) if line.get("channel") == "webhook:mail"]
        )
        service.kill("redis")
        service.kill("postgres")
        wait_until(lambda: inbox.send_request("GET").ok)
    metrics = operator.get_text("/metrics")
    service.up.stop()

    for message in (
        "request",
        "event rejected",
        "event failed",
        "dispatch attempt failed",
        "Invalid request",
    ):
        assert find_log_lines(service, message=message), message
    private_values = [
        MARKER,
        inbox.token.rpartition(".")[2],
        webhook_secret.removeprefix("whsec_"),
        base64.b64encode(":".join(operator.login).encode()).decode(),
        *(service.env[f"TIDINGS_{name}"] for name in ("API_KEY", "OPS_PASSWORD", "JWT_SECRET")),
        *(urlsplit(service.env[f"TIDINGS_{name}_URL"]).password for name in ("DATABASE", "REDIS")),
    ]
    lines = (service.read_logs() + metrics).splitlines()
    assert [line for line in lines if any(value in line for value in private_values)] == []
