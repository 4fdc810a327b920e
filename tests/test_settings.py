from dataclasses import asdict
from zoneinfo import ZoneInfo

import pytest

from tidings.errors import SettingsError
from tidings.settings import Settings, get_variable_name

DEFAULTS = asdict(Settings())
VALID_INPUTS = {
    "catalog": (" a, ,b ", ("a", "b")),
    "cors_origins": ("https://a.example", ("https://a.example",)),
    "app_url": ("https://shop.example", "https://shop.example"),
    "vapid_private_key": ("k" * 43, "k" * 43),
    "vapid_subject": ("mailto:ops@shop.example", "mailto:ops@shop.example"),
    "web_push_hosts": ("*.A.example, b.example:8443", ("*.a.example", "b.example:8443")),
    "timezone": ("Asia/Ho_Chi_Minh", ZoneInfo("Asia/Ho_Chi_Minh")),
    "retry_delays": ("0, 7", (0, 7)),
    "webhook_retry_delays": (",", ()),
    "jwt_kind": ("account", "account"),
    "jwt_required_claims": ("a = b=c,d=", (("a", "b=c"), ("d", ""))),
    "prepared_statements": ("OFF", False),
    "tracing": ("on", True),
    "outbox_urls": ("postgres://a/x, postgres://b/y", ("postgres://a/x", "postgres://b/y")),
    "access_log": ("0", False),
    "demo": ("true", True),
    "rate_limit": ("0", 0),
}


@pytest.mark.parametrize("name", DEFAULTS)
def test_each_variable_sets_only_its_field(name):
    generic_input = ("3", 3) if isinstance(DEFAULTS[name], int) else (f" {'x' * 32}\n", "x" * 32)
    text, expected = VALID_INPUTS.get(name, generic_input)

    assert asdict(Settings.from_env({get_variable_name(name): text})) == DEFAULTS | {name: expected}


def test_blank_variables_are_unset():
    assert Settings.from_env({get_variable_name(name): " " for name in DEFAULTS}) == Settings()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("TIDINGS_POOL_SIZE", "000"),
        ("TIDINGS_RATE_LIMIT", "-7"),
        ("TIDINGS_RETRY_DELAYS", "1,2.5"),
        ("TIDINGS_DEMO", "yes"),
        ("TIDINGS_TIMEZONE", "Mars/Olympus"),
        ("TIDINGS_JWT_SECRET", "hunter2"),
        ("TIDINGS_JWT_PREVIOUS_SECRET", "hunter2"),
        ("TIDINGS_VAPID_PRIVATE_KEY", "hunter2"),
        ("TIDINGS_VAPID_SUBJECT", "ops@shop.example"),
        ("TIDINGS_WEB_PUSH_HOSTS", "https://a.example"),
        ("TIDINGS_JWT_KIND", "robot"),
        ("TIDINGS_JWT_REQUIRED_CLAIMS", "token_type"),
    ],
)
def test_invalid_variable_is_reported_by_name_without_its_value(name, text):
    with pytest.raises(SettingsError, match=f"^{name} must ") as raised:
        Settings.from_env({name: text})

    assert text not in str(raised.value)


def test_secrets_are_not_in_repr_or_debug_log(caplog):
    caplog.set_level("DEBUG")

    assert "hunter2" not in repr(Settings.from_env({"TIDINGS_API_KEY": "hunter2"})) + caplog.text
