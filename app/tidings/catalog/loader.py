"""Builds a Catalog from files and presets: reads them, merges them, and validates the result with the schema."""

import json
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from marshmallow import ValidationError

from tidings.catalog import model, schema
from tidings.catalog.arguments import Signature
from tidings.catalog.links import LinkPattern
from tidings.catalog.locales import Localized, has_locale
from tidings.catalog.schema import KeyPath, Table, format_key_path, parse_locale
from tidings.catalog.templates import Renderer, Translation
from tidings.errors import Problem, TidingsError
from tidings.validation import format_syntax_hint, validate_text

DEFAULT_PRESETS = ("marketplace", "backoffice")
DEMO_PRESETS = (*DEFAULT_PRESETS, "demo")
MAX_FILE_BYTES = 2 * 1024 * 1024
_MAX_DEPTH = 12
_LAYOUT_PREFIX = "channels.email.layout_text = "
# tomllib needs time and memory quadratic in the length of a dotted key, so a long one is rejected first.
_OVERLONG_DOTTED_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")

# The defaults of `someone.LOCALE`.
_ANONYMOUS_ACTOR = {
    "en": "Someone",
    "vi": "Ai đó",
    "zh": "有人",
    "de": "Jemand",
    "es": "Alguien",
    "fr": "Quelqu’un",
    "it": "Qualcuno",
    "ja": "誰か",
    "ko": "누군가",
    "pt": "Alguém",
    "ru": "Кто-то",
    "ar": "شخص ما",
    "cs": "Někdo",
    "da": "Nogen",
    "el": "Κάποιος",
    "fa": "شخصی",
    "fi": "Joku",
    "he": "מישהו",
    "hu": "Valaki",
    "id": "Seseorang",
    "ms": "Seseorang",
    "nb": "Noen",
    "nl": "Iemand",
    "pl": "Ktoś",
    "ro": "Cineva",
    "sv": "Någon",
    "th": "ใครบางคน",
    "tr": "Birisi",
    "uk": "Хтось",
}


class CatalogError(TidingsError):
    """All problems of a catalog, one per line, each with its file and key."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))


@dataclass(frozen=True, slots=True)
class CatalogSource:
    """One file or preset, as stored in tidings.catalog.sources."""

    name: str
    text: str


def read_sources(names: Sequence[str]) -> list[CatalogSource]:
    """Read presets by name and files by path. An e-mail layout follows the file that names it."""
    presets = _list_presets()
    sources, problems = [], []
    for name in names:
        try:
            sources.append(CatalogSource(name, _read_text(presets.get(name.lower()) or Path(name))))
            sources += _read_email_layout(sources[-1])
        except FileNotFoundError:
            problems.append(Problem(name, f"is neither a file nor a preset ({', '.join(sorted(presets))})"))
        except OSError as error:
            problems.append(Problem(name, f"cannot be read: {error.strerror}"))
        except ValueError as error:
            problems.append(Problem(name, str(error)))
    if problems:
        raise CatalogError(problems)
    return sources


def refresh_presets(sources: Sequence[CatalogSource]) -> list[CatalogSource]:
    """Replace each preset in `sources` with this release's version of it."""
    return [read_sources([source.name])[0] if is_preset(source.name) else source for source in sources]


def is_preset(name: str) -> bool:
    return name.lower() in _list_presets()


def list_source_names(sources: Sequence[CatalogSource]) -> list[str]:
    """Return the names for which `read_sources` returns `sources`."""
    return [source.name for source in sources if not source.text.startswith(_LAYOUT_PREFIX)]


def build_catalog(sources: Sequence[CatalogSource], *, is_stored: bool = False) -> model.Catalog:
    """Merge `sources` in order and validate the result. Raise CatalogError with every problem.

    With `is_stored`, errors that an earlier release did not detect are warnings, so that its catalog still loads.
    """
    document, files = _merge_sources(sources)
    try:
        data = schema.CatalogSchema(is_stored=is_stored).load(document)
    except ValidationError as error:
        raise CatalogError(dict.fromkeys(schema.flatten_errors(error.messages, document, files))) from None
    return _CatalogBuilder(data).build_catalog()


def _list_presets() -> dict[str, Traversable]:
    directory = resources.files(__package__) / "presets"
    return {file.name.removesuffix(".toml"): file for file in directory.iterdir()}


def _read_email_layout(source: CatalogSource) -> list[CatalogSource]:
    """Return the file that `source` names in channels.email.layout, as a source that sets `layout_text`."""
    if "layout" not in source.text:  # avoids parsing each file twice
        return []
    try:
        path = Path(source.name).parent / _parse_toml(source.text)["channels"]["email"]["layout"]
    except KeyError, TypeError, ValueError, RecursionError:  # build_catalog reports what is invalid
        return []
    try:
        literal = json.dumps(_read_text(path), ensure_ascii=False).replace("\x7f", "\\u007f")
    except (OSError, ValueError) as error:
        cause = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else error
        raise ValueError(f"channels.email.layout: {path} {cause}") from None
    return [CatalogSource(str(path), f"{_LAYOUT_PREFIX}{literal}\n")]


def _read_text(path: Traversable) -> str:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"is larger than {MAX_FILE_BYTES // 1024**2} MiB; split it into several files")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"is not UTF-8 (at line {line_number}); save it as UTF-8") from None


def _parse_toml(text: str) -> Table:
    if _OVERLONG_DOTTED_KEY.search(validate_text(text, MAX_FILE_BYTES)):
        raise RecursionError
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except ValueError as error:
        hint = format_syntax_hint(error.doc, error.pos) if isinstance(error, tomllib.TOMLDecodeError) else ""
        raise ValueError(f"is not valid TOML: {error}{hint}") from None


def _merge_sources(sources: Sequence[CatalogSource]) -> tuple[Table, dict[KeyPath, str]]:
    """Return the merged document, and the file that set each key.

    Tables are merged key by key. Any other value, including a list, replaces the earlier one.
    """
    document: Table = {}
    files: dict[KeyPath, str] = {(): ", ".join(source.name for source in sources) or "catalog"}

    def merge_table(target: Table, table: Table, path: KeyPath, file: str) -> None:
        if len(path) >= _MAX_DEPTH:
            raise RecursionError
        for key, value in table.items():
            is_table = isinstance(value, dict)
            if not (is_table and isinstance(target.get(key), dict)):
                target[key], files[*path, key] = {} if is_table else value, file
            if is_table:
                merge_table(target[key], value, (*path, key), file)

    problems = []
    for source in sources:
        try:
            merge_table(document, _parse_toml(source.text), (), source.name)
        except RecursionError:
            problems.append(Problem(source.name, "is nested too deeply"))
        except ValueError as error:
            problems.append(Problem(source.name, str(error)))
    if problems:
        raise CatalogError(problems)
    return document, files


class _CatalogBuilder:
    """Converts the output of CatalogSchema to the model. A key that is not converted is a field of the same name."""

    def __init__(self, data: Table) -> None:
        self._data = data
        self._default_locale: str = data["default_locale"]
        self._locales_by_key: dict[str, Collection[str]] = {}
        self._locales_using_actor: set[str] = set()
        names = _ANONYMOUS_ACTOR | {parse_locale(tag): name for tag, name in data["someone"].items()}
        self._anonymous_actor = self._localize_text(names, names["en"])
        self._webhooks = {name: _build_webhook(name, **table) for name, table in data["webhooks"].items()}
        self._channels = {name: _build_channel(name, table) for name, table in data["channels"].items()}
        self._categories = {
            name: self._build_category(name, **table) for name, table in data["categories"].items()
        }

    def build_catalog(self) -> model.Catalog:
        data = self._data
        types = {name: self._build_type(name, **table) for name, table in data["types"].items()}
        other_locales = set().union(*self._locales_by_key.values()) - {self._default_locale}
        locales = (self._default_locale, *sorted(other_locales))
        return model.Catalog(
            default_locale=self._default_locale,
            locales=locales,
            types=types,
            categories=self._categories,
            recipients={
                kind: self._build_query("recipients", kind, "available") for kind in data["recipients"]
            },
            groups={name: self._build_group(name, table) for name, table in data["groups"].items()},
            targets={name: self._build_target(name, table) for name, table in data["targets"].items()},
            sources={name: self._build_source(name, table) for name, table in data["sources"].items()},
            channels=self._channels,
            webhooks=self._webhooks,
            anonymous_actor=self._anonymous_actor,
            warnings=tuple(self._find_warnings(locales)),
        )

    def _build_query(self, section: str, name: str, key: str) -> model.HostQuery:
        table, query_name = self._data[section][name], format_key_path((section, name, key))
        return model.HostQuery(query_name, table[key], table.get("id_type", "text"), table["timeout"])

    def _build_group(self, name: str, table: Table) -> model.GroupKind:
        return model.GroupKind(name, table["member_kind"], self._build_query("groups", name, "members"))

    def _build_target(self, name: str, table: Table) -> model.TargetRule:
        check = self._build_query("targets", name, "check") if table["check"] else None
        return model.TargetRule(table["target_type"] or name, table["id_in"], check)

    def _build_source(self, name: str, table: Table) -> model.ScheduledSource:
        query = self._build_query("sources", name, "query")
        return model.ScheduledSource(name, table["cron"], query, table["enabled"])

    def _build_category(self, name: str, label: Table, closed_to: list[str], **fields: Any) -> model.Category:
        labels = self._build_labels(("categories", name), label)
        return model.Category(name, labels, closed_to=frozenset(closed_to), **fields)

    def _build_type(self, name: str, **fields: Any) -> model.NotificationType:
        category, hooks = self._categories[fields.pop("category")], self._webhooks.values()
        refs, mutable, signature = fields.pop("refs"), fields.pop("mutable"), Signature(fields.pop("args"))
        link = LinkPattern(fields.pop("link"), signature.arguments)
        actions = {
            key: self._build_action(name, key, signature, **table)
            for key, table in fields.pop("actions").items()
        }
        links = [link, *(action.link for action in actions.values())]
        return model.NotificationType(
            name=name,
            category=category,
            kinds=frozenset(fields.pop("kinds")) - category.closed_to,
            mutable=fields["priority"] != "CRITICAL" if mutable is None else mutable,
            channels=tuple(
                each for each in self._channels.values() if each.matches_type(name, category.name)
            ),
            webhooks=tuple(hook for hook in hooks if hook.matches_type(name, category.name)),
            labels=self._build_labels(("types", name), fields.pop("label")),
            signature=signature,
            link_pattern=link,
            variable_links=tuple(each for each in links if each and each.names),
            data=tuple(dict.fromkeys(fields.pop("data"))),
            actions=actions,
            throttle=model.Throttle(**throttle) if (throttle := fields.pop("throttle")) else None,
            ref_types=None if refs is None else tuple(dict.fromkeys(refs)),
            renderer=self._build_renderer(name, signature, fields.pop("title"), fields.pop("body")),
            **fields,
        )

    def _build_action(
        self, type_name: str, key: str, signature: Signature, label: Table, style: str, link: str
    ) -> model.Action:
        labels = self._build_labels(("types", type_name, "actions", key), label)
        return model.Action(key, labels, style, LinkPattern(link, signature.arguments) if link else None)

    def _build_labels(self, path: KeyPath, label: Table) -> Localized[str]:
        if labels := {parse_locale(tag): text for tag, text in label.items()}:
            self._locales_by_key[format_key_path((*path, "label"))] = labels
        return self._localize_text(labels, path[-1])

    def _build_renderer(self, name: str, signature: Signature, titles: Table, bodies: Table) -> Renderer:
        translations = {
            locale: Translation(locale, title, bodies.get(locale), self._anonymous_actor[locale])
            for locale, title in titles.items()
        }
        self._locales_by_key[format_key_path(("types", name, "title"))] = titles
        self._locales_using_actor.update(locale for locale in titles if translations[locale].uses_actor)
        return Renderer(signature, Localized(translations, translations[self._default_locale]))

    def _localize_text(self, texts: Mapping[str, str], fallback: str) -> Localized[str]:
        return Localized(texts, Localized(texts, fallback)[self._default_locale])

    def _find_warnings(self, locales: Sequence[str]) -> Iterator[str]:
        for name, table in self._data["types"].items():
            for path, message in schema.find_syntax_errors(name, table):
                yield f"{format_key_path(path)}: {message}"
        names = self._anonymous_actor.locales
        for locale in locales:
            keys = [key for key, tags in self._locales_by_key.items() if not has_locale(tags, locale)]
            if locale in self._locales_using_actor and not has_locale(names, locale, allow_any_script=True):
                keys.append("someone")
            if keys:
                yield f"locale {locale} is missing from: {', '.join(keys)}"


def _convert_shared_options(table: Table) -> Table:
    filters = {key: table[key] and frozenset(table[key]) for key in ("types", "categories", "kinds")}
    rate_limit = table["rate_limit"] and model.RateLimit(**table["rate_limit"])
    return {key: table[key] for key in ("on", "after", "digest")} | filters | {"rate_limit": rate_limit}


def _build_channel(name: str, table: Table) -> model.Channel:
    shared = _convert_shared_options(table)
    return model.Channel(name=name, options={key: table[key] for key in table.keys() - shared}, **shared)


def _build_webhook(name: str, **fields: Any) -> model.Webhook:
    return model.Webhook(name=name, **fields | _convert_shared_options(fields))
