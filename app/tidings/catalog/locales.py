"""Language tags: parsing, and matching an Accept-Language header against available locales with CLDR data."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from babel import localedata
from babel.core import get_global

# Headers are untrusted, so the caches are bounded in key size as well as in entry count.
_MAX_HEADER_LENGTH = 1024
_LANGUAGE_RANGE = re.compile(r"([^;]+)(?:;q=([01](?:\.[0-9]*)?|\.[0-9]+))?")
# BCP 47, and the POSIX and Java forms that hosts store: sr_RS.UTF-8@latin, zh_TW_#Hant.
_TAG = re.compile(
    r"""
    (?P<language>[a-z]{2,3}) (?:-(?P<extlang>[a-z]{3}))? (?:-(?P<script>[a-z]{4}))?
    (?:-(?P<region>[a-z]{2}|[0-9]{3}))?
    (?P<suffix> (?:-[a-z0-9]{1,8})* (?:--?\#(?P<java_script>[a-z]{4}\b)?[a-z0-9-]*)?
                (?:\.[a-z0-9-]+)? (?:@(?P<modifier>[a-z]+))? )
    """,
    re.VERBOSE,
)
_MODIFIER_SCRIPTS = {"latin": "latn", "cyrillic": "cyrl"}

# Babel ships CLDR's aliases, likely subtags and parent locales, but not its language distances.
_EQUIVALENT_LANGUAGES = {"no": "nb"}
_FALLBACK_LANGUAGES = {
    "nn": "nb",
    "gsw": "de",
    **dict.fromkeys(("zh", "yue", "wuu", "nan", "hak", "gan", "hsn", "lzh"), "zh"),
    **dict.fromkeys(("acm", "aeb", "afb", "apc", "arq", "ars", "ary", "arz"), "ar"),
}
_LANGUAGES_WITH_INTERCHANGEABLE_SCRIPTS = ("sr",)
# Preferred among regional siblings.
_PARADIGM_LOCALES = ("en-GB", "es-419", "pt-PT")

_UNKNOWN_TAG = "is not a known language tag, such as en, pt-BR or zh-Hant"


class Tag(NamedTuple):
    language: str
    script: str
    region: str

    def __str__(self) -> str:
        return "-".join(filter(None, self))


class Localized[T]:
    """One value per locale, indexed by an Accept-Language header or a single language tag."""

    __slots__ = ("_default", "_values", "locales")

    def __init__(self, values: Mapping[str, T], default: T) -> None:
        self._values = values
        self._default = default
        self.locales = tuple(sorted(values))

    def __getitem__(self, accept_language: str) -> T:
        if accept_language in self._values:
            return self._values[accept_language]
        locale = _match_header(accept_language[:_MAX_HEADER_LENGTH], self.locales)
        return self._values[locale] if locale else self._default


def normalize_locale(text: str, *, allow_suffix: bool = False) -> str:
    """Return `pt_br` as `pt-BR` and `iw` as `he`, or raise ValueError if the language is unknown.

    With `allow_suffix`, variants, extensions and a POSIX charset are accepted and removed.
    """
    match = _match_tag(text)
    if not match or ((match["suffix"] or match["extlang"]) and not allow_suffix):
        raise ValueError(_UNKNOWN_TAG)
    tag = _build_tag(match)
    if not localedata.exists(tag.language) and not localedata.exists((tag := _resolve_aliases(tag)).language):
        raise ValueError(_UNKNOWN_TAG)
    return str(tag)


@lru_cache(maxsize=1024)
def maximize_locale(locale: str) -> Tag:
    """Resolve aliases and add the likely script and region. `locale` is a result of `normalize_locale`."""
    match = _match_tag(locale)
    assert match
    return _add_likely_subtags(_resolve_aliases(_build_tag(match)))


def has_locale(locales: Collection[str], locale: str, *, allow_any_script: bool = False) -> bool:
    """Whether one of `locales` has the language and script of `locale`."""
    if locale in locales:  # avoids loading CLDR data
        return True
    subtags = slice(1 if allow_any_script else 2)
    return any(maximize_locale(other)[subtags] == maximize_locale(locale)[subtags] for other in locales)


@lru_cache(maxsize=4096)
def _match_header(header: str, locales: tuple[str, ...]) -> str | None:
    """Try each language in the header first. Only then try a related language, or Chinese in another script."""
    tags = _parse_header(header)
    for tag in tags:
        allow_any_script = tag.language in _LANGUAGES_WITH_INTERCHANGEABLE_SCRIPTS
        if locale := _find_nearest(tag, locales, allow_any_script=allow_any_script):
            return locale
    for tag in tags:
        if language := _FALLBACK_LANGUAGES.get(tag.language):
            fallback = _add_likely_subtags(tag)._replace(language=language)
            if locale := _find_nearest(fallback, locales, allow_any_script=True):
                return locale
    return None


def _find_nearest(requested: Tag, locales: tuple[str, ...], *, allow_any_script: bool) -> str | None:
    target = _add_likely_subtags(requested)
    ancestors = _list_ancestors(target)

    def get_rank(locale: str) -> tuple[int, ...]:
        tag = maximize_locale(locale)
        lineage = _list_ancestors(tag)
        return (
            tag.script != target.script,
            locale != str(requested),
            tag.region != target.region,
            # Regional groups: en-AU is nearer to en-GB than to en, and es-AR to es-MX than to es.
            next((index for index, name in enumerate(ancestors) if name in lineage), len(ancestors)),
            lineage[0] not in ancestors,
            locale not in _PARADIGM_LOCALES if len(ancestors) > 1 else False,
            tag.region != _add_likely_subtags(tag._replace(region="")).region,
            len(locale),
        )

    candidates = [
        locale
        for locale in locales
        if (tag := maximize_locale(locale)).language == target.language
        and (allow_any_script or tag.script == target.script)
    ]
    return min(candidates, key=get_rank, default=None)


def _list_ancestors(tag: Tag) -> list[str]:
    """The locale and its regional parents: en_AT, en_150, en_001."""
    parents = get_global("parent_exceptions")
    with_script = "_".join(tag)
    is_keyed_with_script = with_script in parents or with_script in parents.values()
    ancestors = [with_script if is_keyed_with_script else f"{tag.language}_{tag.region}"]
    while parent := parents.get(ancestors[-1]):
        ancestors.append(parent)
    return ancestors


@lru_cache(maxsize=256)
def _parse_header(header: str) -> tuple[Tag, ...]:
    """Tags by descending weight, up to a wildcard. Malformed entries are skipped."""
    matches = map(_LANGUAGE_RANGE.fullmatch, "".join(header.lower().split()).split(","))
    weighted = [(match[1], float(match[2] or 1)) for match in matches if match]
    tags = []
    for text, weight in sorted(weighted, key=lambda pair: -pair[1]):
        if text == "*" or not weight:
            break
        if match := _match_tag(text):
            tags.append(_resolve_aliases(_build_tag(match)))
    return tuple(tags)


def _match_tag(text: str) -> re.Match[str] | None:
    return _TAG.fullmatch(text.lower().replace("_", "-"))


def _build_tag(match: re.Match[str]) -> Tag:
    script = match["script"] or match["java_script"] or _MODIFIER_SCRIPTS.get(match["modifier"], "")
    language, extlang = match["language"], match["extlang"]
    if _FALLBACK_LANGUAGES.get(extlang) == language:  # zh-yue is yue
        language = extlang
    return Tag(language, script.title(), (match["region"] or "").upper())


def _resolve_aliases(tag: Tag) -> Tag:
    language, script, region = tag
    if alias := get_global("language_aliases").get(language):
        language, _, subtag = alias.partition("_")  # sh is sr_Latn, prs is fa_AF
        script, region = (script or subtag, region) if len(subtag) == 4 else (script, region or subtag)
    return Tag(language, script, get_global("territory_aliases").get(region, [region])[0])


def _add_likely_subtags(tag: Tag) -> Tag:
    language, script, region = tag
    language = _EQUIVALENT_LANGUAGES.get(language, language)
    likely_subtags = get_global("likely_subtags")
    for key in (f"{language}_{script}", f"{language}_{region}", language):
        if likely := likely_subtags.get(key):
            _, likely_script, likely_region = likely.split("_")
            return Tag(language, script or likely_script, region or likely_region)
    return Tag(language, script, region)
