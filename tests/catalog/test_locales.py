import pytest

from tests.support.catalogs import ONE_TYPE, build_test_catalog
from tidings.catalog.locales import normalize_locale


def build_localized_type(locales, over=()):
    """A type whose title and label in each locale are that locale's tag."""
    keys = "".join(f'title.{tag} = "{tag}"\nlabel.{tag} = "{tag}"\n' for tag in ["en", *locales.split()])
    return build_test_catalog(ONE_TYPE + keys, over).types["T"]


@pytest.mark.parametrize(
    ("header", "locales", "expected"),
    [
        ("zh-CN,en;q=0.8", "vi zh", "zh"),
        ("en;q=0.5, VI_vn ; q=0.9", "vi zh", "vi"),
        ("fr,zh-Hans-CN;q=0.1", "vi zh", "zh"),
        ("vi;q=0,fr", "vi", "en"),
        ("*,vi;q=0.5", "vi", "en"),
        ("vi;q=nan,;;,\x00", "vi", "en"),
        pytest.param("x" * 100_000, "vi", "en", id="overlong"),
        pytest.param("fr-FR;q=0.9," * 40 + "vi;q=0.1", "vi", "vi", id="long-list"),
        pytest.param("fr," * 400 + "vi", "vi", "en", id="truncated"),
        ("", "vi", "en"),
        ("zh-TW", "zh zh-Hant", "zh-Hant"),
        ("zh-CN", "zh zh-Hant", "zh"),
        ("zh", "zh-TW zh-CN", "zh-CN"),
        ("zh-SG", "zh-TW zh-CN", "zh-CN"),
        ("zh-HK,zh;q=0.9", "zh-TW zh-CN", "zh-TW"),
        ("zh-Hans-HK", "zh-HK zh-CN", "zh-CN"),
        ("zh-Hant-CN", "zh-TW zh-CN", "zh-TW"),
        ("zh-MO", "zh-TW zh-HK", "zh-HK"),
        ("zh-Hant", "zh-TW zh-HK", "zh-TW"),
        ("zh-TW,en;q=0.8", "zh", "en"),
        ("zh-TW", "zh", "zh"),
        ("yue", "zh zh-TW", "zh-TW"),
        ("zh-yue", "zh zh-TW", "zh-TW"),
        ("cmn-Hant", "zh zh-TW", "zh-TW"),
        ("zh_CN_#Hant", "zh zh-TW", "zh-TW"),
        ("pt", "pt-PT pt-BR", "pt-BR"),
        ("pt-PT", "pt-BR", "pt-BR"),
        ("pt-AO", "pt pt-PT", "pt-PT"),
        ("es-AR", "es es-MX", "es-MX"),
        ("es-AR", "es es-419 es-MX", "es-419"),
        ("es-GQ", "es es-419", "es"),
        ("en-NZ", "en-AU en-GB", "en-GB"),
        ("en-UK", "en-GB", "en-GB"),
        ("en-US", "en-GB", "en"),
        ("de-AT", "de-CH de-DE", "de-DE"),
        ("de-CH-1996,en;q=0.9", "de", "de"),
        ("de-DE-u-co-phonebk", "de", "de"),
        ("de_DE.UTF-8", "de", "de"),
        ("sr-ME", "sr sr-Latn", "sr-Latn"),
        ("sr_RS@latin", "sr sr-Latn", "sr-Latn"),
        ("sh", "sr sr-Latn", "sr-Latn"),
        ("sr-Latn,en;q=0.5", "sr", "sr"),
        ("pa-PK", "pa", "en"),
        ("iw-IL", "he", "he"),
        ("in", "id", "id"),
        ("tl", "fil", "fil"),
        ("no,en;q=0.5", "nb", "nb"),
        ("nb-NO,en;q=0.5", "no", "no"),
        ("nn", "no", "no"),
        ("arb", "ar", "ar"),
        ("deu", "de", "de"),
    ],
)
def test_accept_language_selects_the_closest_locale(header, locales, expected):
    notification_type = build_localized_type(locales)
    assert notification_type.render_text(header, {})[0] == notification_type.get_label(header) == expected


@pytest.mark.parametrize("over", [(), ("marketplace", "backoffice")])
@pytest.mark.parametrize(("header", "expected"), [("zh-Hant", "zh-TW"), ("vi,zh;q=0.5", "zh-CN")])
def test_the_locales_of_other_types_do_not_affect_the_match(over, header, expected):
    assert build_localized_type("zh-CN zh-TW", over).render_text(header, {})[0] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pt_br", "pt-BR"),
        ("iw_IL", "he-IL"),
        ("no", "no"),
        ("en_US.UTF-8", "en-US"),
        ("zh_TW_#Hant", "zh-Hant-TW"),
    ],
)
def test_host_locale_names_are_normalized(text, expected):
    assert normalize_locale(text, allow_suffix=True) == expected
