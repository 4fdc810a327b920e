import re
from datetime import timedelta
from pathlib import Path

import pytest

from tests.support.catalogs import ONE_TYPE, build_test_catalog, build_type, list_problems, load_presets
from tidings.catalog.loader import DEFAULT_PRESETS, MAX_FILE_BYTES, CatalogError, build_catalog, read_sources

DOCS = Path(__file__).parents[2] / "docs"
STANDALONE, OVERRIDES, QUERIES, WEBHOOK = re.findall(
    r"```toml\n(.*?)```", (DOCS / "catalog.md").read_text("utf-8"), re.S
)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_documented_catalog_loads_without_a_preset_in_either_encoding(tmp_path, encoding, newline):
    (path := tmp_path / "catalog.toml").write_text(STANDALONE, encoding, newline=newline)
    catalog = build_catalog(read_sources([str(path)]))
    invoice, args = catalog.types["INVOICE_DUE"], {"amount": "49.90", "currency": "EUR", "due": "2030-01-31"}
    assert catalog.locales == ("en", "de")
    assert invoice.check_args(args) == []
    assert invoice.render_text("en", args) == ("Invoice due", "Please pay €49.90 by Jan 31, 2030.")
    assert invoice.render_text("de", args)[1] == "Bitte zahlen Sie 49,90\xa0€ bis zum 31.01.2030."
    assert catalog.types["post.liked"].render_text("de", {}, "Ann", 2) == (
        "Ann and 1 other liked your post",
        "",
    )
    assert [item.get_label("de") for item in catalog.get_visible_categories("user")] == [
        "Abrechnung",
        "social",
    ]
    assert catalog.get_visible_types("account") == catalog.get_visible_categories("account") == ()


def test_a_later_file_overrides_key_by_key():
    catalog = build_test_catalog(OVERRIDES, over=["marketplace"])
    credit = catalog.types["CREDIT_LOW"]
    assert catalog.categories["MARKETING"].retention == timedelta(days=90)
    assert (credit.build_link(None, None), credit.priority) == ("/billing", "HIGH")
    assert [credit.render_text(locale, {})[0] for locale in ("fr", "en")] == ["Solde faible", "Low balance"]
    assert catalog.sources["daily_digest"].enabled
    assert not load_presets().sources["daily_digest"].enabled


def test_a_later_file_can_unset_a_value():
    text = 'categories.sync.retention = "never"\ntargets.refund.check = ""\ntypes.CREDIT_LOW.link = ""'
    catalog = build_test_catalog(text, over=DEFAULT_PRESETS)
    assert catalog.categories["sync"].retention is None
    assert catalog.targets["refund"].check is None
    assert catalog.types["CREDIT_LOW"].build_link(None, None) is None


def test_host_queries_override_preset_queries():
    catalog = build_test_catalog(QUERIES, over=DEFAULT_PRESETS)
    available, team = catalog.recipients["account"], catalog.groups["team"]
    assert (available.name, available.id_type) == ("recipients.account.available", "bigint")
    assert (available.timeout.seconds, team.query.timeout.seconds, team.member_kind) == (2, 30, "account")
    assert "FROM refunds" in catalog.targets["refund"].check.sql
    assert catalog.sources["low_credit"].enabled


def test_type_lists_the_webhooks_whose_filters_match():
    catalog = build_test_catalog(WEBHOOK + 'types = ["CREDIT_LOW", "DAILY_DIGEST"]', over=["marketplace"])
    assert [item.name for item in catalog.types.values() if item.webhooks] == ["CREDIT_LOW"]
    (webhook,) = catalog.types["CREDIT_LOW"].webhooks
    assert (webhook.on, webhook.after, len(webhook.kinds)) == ("unread", timedelta(minutes=15), 3)


def test_category_closed_to_overrides_type_kinds():
    catalog = build_test_catalog(
        'types."sync.failed".kinds = ["account", "personal_customer"]', over=["backoffice"]
    )
    assert catalog.types["sync.failed"].kinds == {"account"}


def test_keywords_and_locales_are_case_insensitive():
    notification_type = build_type(
        'priority = "critical"\nkinds = ["Account"]\ntitle.EN = "Hi"\ntitle.pt_br = "Oi"'
    )
    assert (notification_type.priority, notification_type.mutable, notification_type.kinds) == (
        "CRITICAL",
        False,
        {"account"},
    )
    assert notification_type.render_text("pt-BR", {}) == ("Oi", "")


def test_every_problem_is_listed_with_the_file_that_caused_it():
    text = '[types.CREDIT_LOW]\npriorty = "LOW"\n[types."sync.failed"]\ncategory = "Sync"'
    assert list_problems(text, over=DEFAULT_PRESETS) == [
        "own.toml: types.CREDIT_LOW.priorty: is not a known key; did you mean priority?",
        'own.toml: types."sync.failed".category: Sync is not declared under [categories]; did you mean sync?',
    ]


def test_an_invalid_value_does_not_hide_the_checks_across_keys():
    text = """
        categories.c = { retention = 1, default_expiry = "2d", max_expiry = "1d" }
        types.T = { category = "x", icon = 1, args.a.max_length = 0, title = { english = "x", vi = "{a}{b}" } }
        webhooks.w = { url = 1, secret_env = "S", on = "unread", categories = [1, "c", "y"] }
    """
    assert sorted(problem.split(": ")[1] for problem in list_problems(text)) == [
        *(f"categories.c.{key}" for key in ("default_expiry", "retention")),
        *(f"types.T.{key}" for key in ("args.a.max_length", "category", "icon")),
        *(f"types.T.title.{key}" for key in ("en", "english", "vi")),
        *(f"webhooks.w.{key}" for key in ("after", "categories", "categories", "url")),
    ]


@pytest.mark.parametrize("key", ["types.CREDIT_LOW", "types.CREDIT_LOW.title", "sources.daily_digest"])
@pytest.mark.parametrize("value", ["3", "[3]"])
def test_a_value_that_is_not_a_table_is_one_problem(key, value):
    [problem] = list_problems(f"{key} = {value}", over=["marketplace"])
    assert problem.startswith(f"own.toml: {key}: must be a table, as in ")


def test_a_missing_key_is_attributed_to_the_file_that_declares_its_table():
    assert list_problems('default_locale = "fr"', over=["backoffice"])[0].startswith("backoffice: types.")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[type.X]", "type: is not a known key; did you mean types?"),
        ("[types.CREDIT_LO]\nicon = 'x'", "types.CREDIT_LO.category: is required"),
        ("types.CREDIT_LOW = 3", "types.CREDIT_LOW: must be a table"),
        ("[categories.total]", "this name is reserved"),
        ("categories.sync.retention = 30", "retention: must be a duration"),
        ("categories.sync.retention = '1M'", "retention: must be a duration"),
        ("categories.sync.retention = '0d'", "must be above zero"),
        ("categories.sync.default_expiry = '31d'", "must not be longer than max_expiry"),
        ("types.CREDIT_LOW.kinds = ['admin']", "kinds: item 1: must be one of user, account"),
        ("types.CREDIT_LOW.retired = 'false'", "must be true or false"),
        ("types.CREDIT_LOW.title = 'Hi'", 'must be a table, as in title.en = "..."'),
        ("types.CREDIT_LOW.title.english = 'Hi'", "title.english: is not a known language tag"),
        ("types.CREDIT_LOW.title.fr = 'Salut'", "title.fr: needs body.fr"),
        ("types.CREDIT_LOW.args.actor = {}", "args.actor: this name is reserved"),
        ("types.CREDIT_LOW.args.amount.strict = true", "args.amount.strict: is not a known key"),
        ("types.CREDIT_LOW.args.amount.currency_arg = 'unit'", "must name an argument of type currency"),
        ("types.CREDIT_LOW.args.currency.type = 'text'", 'currency.type: must be "currency"'),
        ("types.PAYMENT_SUCCESS.refs = []", "the link needs an {id}"),
        ("[groups.topic]\nmembers = 'SELECT 1'", "groups.topic: this name is reserved"),
        ("groups.shop.members = 'SELECT :shop_id'", "uses :shop_id, but may use only :id"),
        ("groups.shop.members = 'SELECT :id::bigint'", "write CAST(:id AS type)"),
        ("groups.shop.id_type = 'int'", "must be one of text, bigint, uuid"),
        ("groups.shop.timeout = '1h'", "at most 10 minutes"),
        ("recipients.acount.available = 'SELECT :ids'", "did you mean account?"),
        ("recipients.account.available = 'SELECT id FROM staff'", "must use :ids"),
        ("sources.daily_digest.cron = '* * * * * *'", "five fields"),
        ("sources.daily_digest.cron = '0 0 31 2 *'", "'0 0 31 2 *' matches no calendar date"),
        (WEBHOOK.replace('after = "15m"', ""), "after: is required"),
        (WEBHOOK.replace('on = "unread"', ""), "after: is allowed only with"),
        (WEBHOOK.replace("https", "ftp"), "url: must be an http or https URL"),
        (WEBHOOK.replace("https://", "https://a:b@"), "url: must not contain a user name"),
        (WEBHOOK.replace("EMAIL_WEBHOOK_SECRET", "whsec_abc"), "never the secret itself"),
        (WEBHOOK + "types = ['CREDITLOW']", "did you mean CREDIT_LOW?"),
        (WEBHOOK.replace('"15m"', '"never"'), "after: is required"),
        ("types.CREDIT_LOW.retired = 1", "must be true or false"),
        ("types.CREDIT_LOW.kinds = []", "kinds: must not be empty"),
        ("types.CREDIT_LOW.kinds = 'user'", "kinds: must be a list"),
        ("types.CREDIT_LOW.args.amount.min = 1.0", "min: must be an integer"),
        ("types.CREDIT_LOW.args.amount = { min = 2, max = 1 }", "min: must not be above max"),
        ("types.CREDIT_LOW._schema = 1", "types.CREDIT_LOW._schema: is not a known key"),
        ("[types", "is not valid TOML"),
        ("a = “b”", "column 5); replace the curly quote"),
        ('a = "b”\r\n', "replace the curly quote"),
        ("a =\xa01", "replace the no-break space"),
        pytest.param("a = " + "[" * 100_000, "is nested too deeply", id="deep list"),
        pytest.param("a." * 100_000 + "a = 1", "is nested too deeply", id="deep key"),
        pytest.param("a = " + "{a = " * 50 + "1" + "}" * 50, "is nested too deeply", id="deep table"),
    ],
)
def test_error_names_the_file_and_the_cause(text, expected):
    first = list_problems(text, over=DEFAULT_PRESETS)[0]
    assert first.startswith("own.toml: ")
    assert expected in first


def test_title_is_required_in_the_default_locale():
    assert list_problems(ONE_TYPE + 'title.vi = "Chào"') == [
        "own.toml: types.T.title.en: is required, since it is the default locale"
    ]
    assert build_test_catalog(f'default_locale = "vi"\n{ONE_TYPE}title.vi = "Chào"').locales == ("vi",)


def test_a_dotted_name_without_quotes_gets_a_hint():
    problems = list_problems('[types.order.paid]\ntitle.en = "Paid"')
    [problem] = [problem for problem in problems if problem.startswith("own.toml: types.order.paid: ")]
    assert "needs quotes" in problem


def test_empty_catalog_is_rejected():
    assert "needs at least one [types.NAME]" in list_problems("")[0]


def test_every_unreadable_file_is_reported(tmp_path):
    (tmp_path / "large").write_bytes(b"#" * (MAX_FILE_BYTES + 1))
    (tmp_path / "wide").write_text(STANDALONE, "utf-16")
    with pytest.raises(CatalogError) as raised:
        read_sources(["marketplce", str(tmp_path), str(tmp_path / "large"), str(tmp_path / "wide")])
    assert [problem.message for problem in raised.value.problems] == [
        "is neither a file nor a preset (backoffice, demo, marketplace)",
        "cannot be read: Is a directory",
        "is larger than 2 MiB; split it into several files",
        "is not UTF-8 (at line 1); save it as UTF-8",
    ]
