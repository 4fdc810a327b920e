"""The words that channels add to a notification, from labels.toml."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib import resources

from icu4py.messageformat import MessageFormat

from tidings.catalog.formats import is_right_to_left
from tidings.catalog.locales import Localized


@dataclass(frozen=True, slots=True)
class Labels:
    locale: str
    direction: str
    digest: str
    more: str
    view: str
    sent_to: str
    unsubscribe: str
    confirm: str
    unsubscribed: str
    note: str
    invalid_link: str

    def format_digest_title(self, count: int) -> str:
        return _compile_message(self.digest, self.locale).format({"count": count})

    def format_more(self, count: int) -> str:
        """Return an empty string if `count` is 0."""
        return _compile_message(self.more, self.locale).format({"count": count}) if count else ""


def get_labels(accept_language: str, default_locale: str) -> Labels:
    return _localize_labels(default_locale)[accept_language]


@cache
def _localize_labels(default_locale: str) -> Localized[Labels]:
    tables = tomllib.loads((resources.files(__package__) / "labels.toml").read_text(encoding="utf-8"))
    labels = {
        locale: Labels(locale, "rtl" if is_right_to_left(locale) else "ltr", **table)
        for locale, table in tables.items()
    }
    return Localized(labels, Localized(labels, labels["en"])[default_locale])


_compile_message = cache(MessageFormat)
