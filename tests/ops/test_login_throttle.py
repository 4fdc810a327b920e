"""Wrong operator passwords. Every request comes from 127.0.0.1, as it would behind a proxy."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
import requests

from tests.support.operator import Operator
from tests.support.servers import execute_sql
from tidings.ops.login_throttle import MAX_FAILURES_PER_CLIENT, MAX_UNKNOWN_FAILURES, WINDOW_SECONDS
from tidings.settings import Settings
from tidings.web.app import create_app
from tidings.web.runtime import RUNTIME_EXTENSION

PASSWORD = "correct horse"
PROMETHEUS = {"User-Agent": "Prometheus/3.5.0", "X-Prometheus-Scrape-Timeout-Seconds": "10"}
PAGE, METRICS = "/ops/static/ops.css", "/ops/metrics"
AUDIT_RECORDS = "SELECT principal, subject FROM tidings.audit_log WHERE action = 'password lockout'"
EXPIRE_FAILURES = """
    UPDATE tidings.login_throttle SET state = jsonb_set(state, '{failures}', (
        SELECT jsonb_agg(jsonb_set(failure, '{0}', to_jsonb((failure -> 0)::numeric - %s)))
        FROM jsonb_array_elements(state -> 'failures') failure))
"""


@pytest.fixture
def create_process(database_url):
    """Create an application with its own memory, like one web process. It has no Redis."""
    with ExitStack() as stack:

        def create_process(password=PASSWORD, url=database_url):
            app = create_app(
                Settings(database_url=url, api_key="k", jwt_secret="s" * 32, ops_password=password)
            )
            stack.enter_context(closing(app.extensions[RUNTIME_EXTENSION].db))
            return app

        yield create_process


def get_status(client, password=PASSWORD, path=PAGE, headers=None):
    with client.get(path, auth=("ops", password), headers=headers) as response:
        return response.status_code


def send_password_guesses(app, count=MAX_FAILURES_PER_CLIENT + 1, **options):
    return [get_status(app.test_client(), f"guess-{index}", **options) for index in range(count)]


def test_concurrent_guesses_share_one_limit_across_processes_without_redis(start_service):
    service = start_service(process_types=["web"])
    urls = [service.url, service.start_process("web").url]
    login = Operator(service).login
    with requests.Session() as browser:
        assert browser.get(urls[0] + PAGE, auth=login).status_code == 200
        assert requests.get(urls[0] + METRICS, auth=login, headers=PROMETHEUS).status_code == 200
        service.redis.stop()

        def send_password_guess(index):
            return requests.get(urls[index % 2] + METRICS, auth=("ops", f"guess-{index}")).status_code

        with ThreadPoolExecutor(10) as executor:
            statuses = sorted(executor.map(send_password_guess, range(100)))

        assert statuses == [401] * MAX_FAILURES_PER_CLIENT + [429] * (100 - MAX_FAILURES_PER_CLIENT)
        for url in urls:
            assert browser.get(url + PAGE, auth=login).status_code == 200
            assert requests.get(url + METRICS, auth=login, headers=PROMETHEUS).status_code == 200
            assert requests.get(url + METRICS, auth=login).status_code == 429
    assert service.execute_sql(AUDIT_RECORDS) == [("ops", "address:127.0.0.1")]


@pytest.mark.parametrize("path", [PAGE, METRICS])
def test_correct_guess_during_lockout_gets_same_response(create_process, path):
    app = create_process()
    send_password_guesses(app)

    responses = [app.test_client().get(path, auth=("ops", password)) for password in ("wrong", PASSWORD)]

    for response in responses:
        assert response.status_code == 429
        assert 1 <= int(response.headers["Retry-After"]) <= WINDOW_SECONDS
    assert responses[0].data == responses[1].data
    assert list(responses[0].headers.keys()) == list(responses[1].headers.keys())


def test_lockout_expires_and_next_lockout_adds_no_audit_record(create_process, database_url):
    send_password_guesses(create_process())
    execute_sql(database_url, EXPIRE_FAILURES, [WINDOW_SECONDS])

    app = create_process()
    assert get_status(app.test_client()) == 200
    assert send_password_guesses(app)[-2:] == [401, 429]
    assert len(execute_sql(database_url, AUDIT_RECORDS)) == 1


def test_request_without_password_is_not_counted(create_process):
    client = create_process().test_client()
    assert {client.get(PAGE).status_code for _ in range(MAX_UNKNOWN_FAILURES + 1)} == {401}
    assert get_status(client) == 200


def test_one_address_does_not_lock_out_another(create_process):
    app = create_process()
    assert send_password_guesses(app, 100, headers={"X-Forwarded-For": "192.0.2.1"})[-1] == 429
    assert get_status(app.test_client(), headers={"X-Forwarded-For": "192.0.2.1, 192.0.2.2"}) == 200


def test_changing_addresses_reaches_total_limit(create_process):
    client = create_process().test_client()
    statuses = [get_status(client, "wrong", headers={"X-Forwarded-For": f"192.0.2.{n}"}) for n in range(100)]
    assert statuses.count(401) == MAX_UNKNOWN_FAILURES


def test_cookie_has_own_limit_and_does_not_replace_password(create_process):
    app = create_process()
    browser = app.test_client()
    assert get_status(browser) == 200
    assert browser.get(PAGE).status_code == 401

    assert {get_status(browser, "wrong") for _ in range(MAX_FAILURES_PER_CLIENT)} == {401}

    assert get_status(browser) == 429
    assert get_status(app.test_client()) == 200


def test_forged_cookie_and_cookie_of_previous_password_are_locked_out(create_process):
    browser = create_process("previous").test_client()
    assert get_status(browser, "previous") == 200
    previous_cookie = browser.get_cookie("tidings_ops", path="/ops").value
    app = create_process()
    send_password_guesses(app)

    for cookie in (previous_cookie, "a.b", ".", "\xff"):
        assert (
            get_status(app.test_client(use_cookies=False), headers={"Cookie": f"tidings_ops={cookie}"}) == 429
        )


def test_scraper_survives_restart_and_is_exempt_only_for_metrics(create_process):
    assert get_status(create_process().test_client(), path=METRICS, headers=PROMETHEUS) == 200
    send_password_guesses(app := create_process(), path=METRICS)

    assert get_status(app.test_client(), path=METRICS, headers=PROMETHEUS) == 200
    assert get_status(app.test_client(), path=PAGE, headers=PROMETHEUS) == 429


@pytest.mark.parametrize(
    ("password", "expected_status"),
    [(PASSWORD, 429), (secrets.token_hex(32), 200)],
    ids=["weak", "generated"],
)
def test_guesser_with_scraper_fingerprint_cannot_test_guessable_password(
    create_process, password, expected_status
):
    app = create_process(password)
    assert get_status(app.test_client(), password, METRICS, PROMETHEUS) == 200

    assert send_password_guesses(app, path=METRICS, headers=PROMETHEUS)[-2:] == [401, 429]

    assert get_status(app.test_client(), password, METRICS, PROMETHEUS) == expected_status


def test_process_throttles_without_postgres(create_process, database_url):
    app = create_process(url=f"{database_url}_missing")
    browser = app.test_client()
    assert get_status(browser) == 200

    assert send_password_guesses(app)[-2:] == [401, 429]

    assert get_status(app.test_client()) == 429
    assert get_status(browser) == 200


def test_read_only_database_does_not_disable_throttle(create_process, database_url):
    execute_sql(
        database_url,
        f"ALTER DATABASE {database_url.rpartition('/')[2]} SET default_transaction_read_only = on",
    )
    assert send_password_guesses(create_process())[-2:] == [401, 429]
