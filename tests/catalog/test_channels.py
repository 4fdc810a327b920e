from datetime import timedelta

import pytest

from tests.support.catalogs import build_test_catalog, list_problems
from tidings.catalog.model import RateLimit

EMAIL = '[channels.email]\nfrom = "Shop <no-reply@shop.example>"\n'


def test_email_defaults_to_unread_after_ten_minutes_and_the_others_to_delivered():
    catalog = build_test_catalog(EMAIL + "[channels.web_push]\n[channels.chat]", over=["marketplace"])
    assert {name: (channel.on, channel.after) for name, channel in catalog.channels.items()} == {
        "email": ("unread", timedelta(minutes=10)),
        "web_push": ("delivered", None),
        "chat": ("delivered", None),
    }
    assert "no-reply@shop.example" in str(catalog.channels["email"].options["from"])


def test_shared_options():
    options = (
        'on = "delivered"\ndigest = "5m"\ntypes = ["CREDIT_LOW"]\nrate_limit = { limit = 9, window = "1m" }'
    )
    catalog = build_test_catalog(EMAIL + options, over=["marketplace"])
    [channel] = catalog.types["CREDIT_LOW"].channels
    assert (channel.after, channel.digest) == (None, timedelta(minutes=5))
    assert channel.rate_limit == RateLimit(9, timedelta(minutes=1))
    assert not catalog.types["PAYMENT_SUCCESS"].channels


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[channels.emial]", "channels.emial: is not a known key"),
        ("[channels.email]", "channels.email.from: is required"),
        ("channels = 1", "channels: must be a table"),
        ("channels.chat = 1", "channels.chat: must be a table"),
        ("channels.chat.on = 'unread'", "channels.chat.after: is required"),
        ("channels.chat.types = ['CREDITLOW']", "did you mean CREDIT_LOW?"),
        ("channels.chat.rate_limit = 5", "channels.chat.rate_limit: must be a table"),
        ("channels.chat.rate_limit = {}", "channels.chat.rate_limit.limit: is required"),
        ("channels.chat.digest = 5", "channels.chat.digest: must be a duration"),
    ],
)
def test_invalid_channel_is_one_problem(text, expected):
    [problem] = list_problems(text, over=["marketplace"])
    assert expected in problem
