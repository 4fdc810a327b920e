import pytest

from tests.support.catalogs import build_type, load_presets


def build_type_with_argument(declaration):
    return build_type(f'args.a = {{ {declaration} }}\ntitle.en = "{{a}}"')


@pytest.mark.parametrize(
    ("declaration", "values"),
    [
        ("max_length = 3", ["\ud83c", "\u200b", 1, ["a"], " ", "", None]),
        ("max_length = 3, strict = true", ["four", "a\x00", "a\ud83c"]),
        ("type = 'integer', min = 0, max = 9", [1.9, True, "1", float("nan"), float("inf"), -1, 10]),
        ("type = 'number'", [True, float("nan"), float("-inf"), 10**400, "1e5", "1,000", "NaN", "١", {}]),
        ("type = 'money'", [False, "", "$5", "5\n"]),
        ("type = 'boolean'", [1, "true"]),
        ("type = 'currency'", ["ZZZ", "dollars", "uſd", 840, []]),
        ("type = 'date'", ["2030-02-30", "20300131", "2030-01-31T00:00:00Z", 5]),
        ("type = 'datetime'", ["2030-01-31T09:00:00", "2030-01-31", "2030-01-31T25:00:00Z"]),
    ],
)
def test_invalid_value_is_rejected(declaration, values):
    notification_type = build_type_with_argument(declaration)
    for value in values:
        assert [problem.field for problem in notification_type.check_args({"a": value})] == ["args.a"], value


@pytest.mark.parametrize(
    ("declaration", "value", "expected"),
    [
        ("type = 'integer'", 2.0, "2"),
        ("type = 'number'", "1234.5", "1,234.5"),
        ("type = 'money', currency = 'USD'", "12345678901234567.89", "$12,345,678,901,234,567.89"),
        ("type = 'currency'", "usd", "USD"),
        ("type = 'date', style = 'long'", "2030-01-31", "January 31, 2030"),
        ("type = 'datetime'", "2030-01-31T23:30:00+07:00", "Jan 31, 2030, 11:30\u202fPM GMT+07:00"),
        ("type = 'datetime'", "2030-01-31 23:30:00-03:30", "Jan 31, 2030, 11:30\u202fPM GMT-03:30"),
        ("type = 'datetime'", "2019-05-06 07:08:09.123456+00", "May 6, 2019, 7:08\u202fAM UTC"),
        ("type = 'number'", "0.0004", "0.0004"),
        ("type = 'number'", "-0.0", "0"),
        ("type = 'number'", 1e-9, "0.000000001"),
        ("type = 'number'", 0.1 + 0.2, "0.3"),
        ("type = 'number'", 1234567890123.456, "1,234,567,890,123.456"),
        ("type = 'money'", "0.0004", "0.0004"),
        ("type = 'money', currency = 'USD'", -0.001, "$0.00"),
        ("type = 'money', currency = 'USD'", -0.01, "-$0.01"),
        ("type = 'money', currency = 'JPY'", "-0.4", "¥0"),
        ("type = 'datetime'", "0001-01-01t00:00:00z", "Jan 1, 1, 12:00\u202fAM UTC"),
    ],
)
def test_valid_value_is_accepted_and_formatted(declaration, value, expected):
    notification_type = build_type_with_argument(declaration)
    assert notification_type.check_args({"a": value}) == []
    assert notification_type.render_text("en", {"a": value})[0] == expected


@pytest.mark.parametrize(
    ("locale", "args", "expected"),
    [
        ("en", {"amount": 150000, "currency": "VND"}, " ₫150,000."),
        ("vi", {"amount": 150000, "currency": "VND"}, " 150.000\xa0₫."),
        ("zh", {"amount": 19.9, "currency": "CNY"}, " ¥19.90，"),
        ("vi", {"amount": 150000, "currency": None}, " 150.000."),
    ],
)
def test_money_uses_the_locale_format(locale, args, expected):
    assert expected in load_presets().types["PAYMENT_SUCCESS"].render_text(locale, args)[1]


@pytest.mark.parametrize(
    ("template", "value", "expected"),
    [
        ("{a, number}", "0.0004", "0.0004"),
        ("#{a, number, ::group-off}", "12345.0000001", "#12345.0000001"),
        ("{a, number, ::.00}", -0.001, "0.00"),
        ("{a, number, ::sign-always}", "0.0004", "+0.0004"),
        ("{a, number, integer}", -0.4, "0"),
        ("{a, number, percent}", -0.001, "0%"),
        ("{a, number, percent}", 0.256, "26%"),
        ("{a, plural, one {# coin} other {# coins, '#'1}}", "1.0004", "1.0004 coins, #1"),
        ("{a, plural, one {# coin} other {# coins}}", "1.0", "1 coin"),
        ("{a, plural, offset:1 other {# more}}", 3, "2 more"),
    ],
)
def test_number_styles_keep_digits_and_omit_the_sign_of_zero(template, value, expected):
    notification_type = build_type(f'args.a.type = "number"\ntitle.en = "{template}"')
    assert notification_type.render_text("en", {"a": value})[0] == expected


def test_a_regional_locale_formats_dates_in_its_likely_script():
    notification_type = build_type(
        'args.a = { type = "date", style = "full" }\ntitle.en = "{a}"\ntitle.sr-ME = "{a}"'
    )
    assert "januar" in notification_type.render_text("sr-ME", {"a": "2030-01-31"})[0]


def test_all_problems_are_listed_without_argument_values():
    problems = (
        load_presets().types["approval.result"].check_args({"approved": "private", "ti\x00tle": "private"})
    )
    assert [problem.field for problem in problems] == ["args.approved", "args.ti\ufffdtle", "args.subject"]
    assert "private" not in str(problems)


@pytest.mark.parametrize("absent", [None, "", "  "])
def test_a_null_or_blank_optional_argument_is_absent(absent):
    welcome = load_presets().types["ACCOUNT_WELCOME"]
    assert welcome.check_args({"name": absent}) == []
    assert welcome.render_text("en", {"name": absent})[0] == "Welcome!"
