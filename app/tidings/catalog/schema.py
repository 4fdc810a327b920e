"""The marshmallow schema of a merged catalog document.

One load reports every error. An invalid value is replaced by its default, so that the checks across keys still run.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial, reduce
from typing import Any, ClassVar
from urllib.parse import urlsplit

from croniter import croniter
from marshmallow import EXCLUDE, Schema, ValidationError, fields, missing, validate, validates_schema
from marshmallow.exceptions import SCHEMA

from tidings.addresses import parse_mailbox
from tidings.catalog import arguments, formats
from tidings.catalog.email_layout import validate_layout
from tidings.catalog.links import find_pattern_errors
from tidings.catalog.locales import normalize_locale
from tidings.catalog.model import ACTION_STYLES, DEFAULT_ICON, DEFAULT_PRIORITY, MAX_ACTIONS
from tidings.catalog.templates import ACTOR_ARGUMENTS, Template, compile_template, format_suggestion
from tidings.domain import ACCOUNT, EVERYONE, KINDS, PRIORITIES, TOPIC, USER
from tidings.errors import Problem
from tidings.validation import validate_text

type Table = dict[str, Any]
type KeyPath = tuple[str, ...]
type _Parser = Callable[[Any], Any]
type _Errors = Iterator[tuple[KeyPath, str]]

_NOT_A_TABLE = "must be a table"
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_MAX_SQL_LENGTH = 20_000
_MAX_THROTTLE_LIMIT = 1000  # each delivery reads up to twice this many rows
_DURATION_UNITS = {"ms": "millisecond", "s": "second", "m": "minute", "h": "hour", "d": "day", "w": "week"}
# What SQLAlchemy's text() treats as a bind parameter, also in comments and string literals.
_SQL_PARAMETER = re.compile(r"(?<![:\w$\\]):([\w$]+)(::)?")

# Parsers return the normalized value, or raise ValueError.

parse_locale = lru_cache(maxsize=256)(normalize_locale)


def _parse_text(value: object, max_length: int = 500) -> str:
    if not (text := validate_text(value, max_length)).strip():
        raise ValueError("must not be blank")
    return text


def _parse_matching(pattern: str, description: str, value: object) -> str:
    if isinstance(value, str) and re.fullmatch(pattern, value):
        return value
    raise ValueError(f"must be {description}")


_parse_name = partial(
    _parse_matching,
    r"[A-Za-z][A-Za-z0-9_.-]{0,63}",
    "up to 64 letters, digits, dots, hyphens and underscores, starting with a letter",
)
_parse_identifier = partial(
    _parse_matching,
    r"[A-Za-z][A-Za-z0-9_]{0,63}",
    "up to 64 letters, digits and underscores, starting with a letter",
)
_parse_icon = partial(
    _parse_matching, r"[a-z][a-z0-9-]{0,31}", "a lower-case name, such as bell or credit-card"
)
# Upper case only, so that a secret pasted here by mistake is rejected and never stored.
_parse_variable_name = partial(
    _parse_matching,
    r"[A-Z_][A-Z0-9_]{0,127}",
    "the upper-case name of an environment variable, never the secret itself",
)


def _parse_category_name(name: str) -> str:
    if name == "total":
        raise ValueError("is reserved for the sum in the unread summary")
    return _parse_name(name)


def _parse_argument_name(name: str) -> str:
    if name in ACTOR_ARGUMENTS or name.startswith("has_"):
        raise ValueError(f"is reserved, as are {', '.join(ACTOR_ARGUMENTS)} and names that start with has_")
    return _parse_identifier(name)


def _parse_recipient_kind(name: str) -> str:
    if name not in KINDS:
        raise ValueError(f"is not a recipient kind{format_suggestion(name, KINDS)}")
    return name


def _parse_group_kind(name: str) -> str:
    if name.lower() in (reserved := (*KINDS, TOPIC, EVERYONE)):
        raise ValueError(f"is reserved, as are all of {', '.join(reserved)}")
    return _parse_name(name)


def _parse_boolean(value: object) -> bool:
    if not isinstance(value, bool):  # fields.Boolean would accept 0 and 1
        raise ValueError("must be true or false, without quotes")
    return value


def _parse_duration(value: object) -> timedelta:
    match = re.fullmatch(r"([0-9]{1,8}) ?([a-z]+)", value) if isinstance(value, str) else None
    unit = match and _DURATION_UNITS.get(match[2], match[2].removesuffix("s"))
    if not match or unit not in _DURATION_UNITS.values():
        raise ValueError('must be a duration such as "30d", "12h", "15m", "2s" or "500ms"')
    duration = timedelta(**{f"{unit}s": int(match[1])})
    if not timedelta(0) < duration <= timedelta(days=36_500):
        raise ValueError("must be above zero and at most 100 years")
    return duration


def _parse_optional_duration(value: object) -> timedelta | None:
    """TOML has no null, so a later file removes a limit with "never"."""
    return None if isinstance(value, str) and value.lower() == "never" else _parse_duration(value)


def _parse_sql(parameters: tuple[str, ...], value: object) -> str:
    sql = _parse_text(_parse_text(value, _MAX_SQL_LENGTH).strip().rstrip(";"), _MAX_SQL_LENGTH)
    for name, cast in _SQL_PARAMETER.findall(sql):
        if name not in parameters:
            allowed = " and ".join(f":{parameter}" for parameter in parameters)
            raise ValueError(f"uses :{name}, but may use only {allowed} (write \\: for a literal colon)")
        if cast:
            raise ValueError(f"has :{name}::type, which is not bound; write CAST(:{name} AS type)")
    return sql


def _parse_cron(value: object) -> str:
    expression = " ".join(_parse_text(value, 200).split())
    if expression.count(" ") != 4 or not croniter.is_valid(expression):
        raise ValueError('must be a cron expression of five fields, such as "0 8 * * *"')
    try:
        croniter(expression, datetime.now(UTC)).get_next()
    except ValueError:
        raise ValueError(f"cron expression {expression!r} matches no calendar date") from None
    return expression


def _parse_link(value: object) -> str:
    """`_TypeSchema` checks the pattern, which depends on the arguments."""
    return "" if value == "" else _parse_text(value)


def _parse_url(value: object) -> str:
    url = _parse_text(value, 2000)
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or " " in url or not url.isprintable():
        raise ValueError("must be an http or https URL")
    if "@" in parts.netloc:
        raise ValueError("must not contain a user name or password; the signature authenticates the sender")
    return url


class _Scalar(fields.Field[Any]):
    """A value that `parse` converts. It is required unless it has a `default`."""

    default_error_messages = {"required": "is required"}  # noqa: RUF012

    def __init__(self, parse: _Parser, default: object = missing, **options: Any) -> None:
        super().__init__(required=default is missing, load_default=default, **options)
        self._parse = parse

    def _deserialize(self, value: Any, *_args: Any, **_kwargs: Any) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            raise ValidationError(str(error)) from None


class _Choice(_Scalar):
    """One of `choices`, in any letter case."""

    def __init__(self, choices: Collection[str], default: object = missing) -> None:
        super().__init__(self._parse_choice, default)
        self._choices = {choice.lower(): choice for choice in choices}

    def _parse_choice(self, value: object) -> str:
        if isinstance(value, str) and value.lower() in self._choices:
            return self._choices[value.lower()]
        raise ValueError(f"must be one of {', '.join(self._choices.values())}")


def _build_integer_field(minimum: int, maximum: int) -> fields.Integer:
    message = f"must be an integer from {minimum:,} to {maximum:,}"
    in_range = validate.Range(minimum, maximum, error=message)
    return fields.Integer(strict=True, validate=in_range, error_messages={"invalid": message})


def _build_list_field(item: _Scalar, default: object, *, allow_empty: bool = False) -> fields.List[str]:
    return fields.List(
        item,
        load_default=default,
        validate=None if allow_empty else validate.Length(min=1, error="must not be empty"),
        error_messages={"invalid": "must be a list, in square brackets"},
    )


def _build_timeout_field(default_seconds: int) -> _Scalar:
    in_range = validate.Range(max=timedelta(minutes=10), error="must be at most 10 minutes")
    return _Scalar(_parse_duration, timedelta(seconds=default_seconds), validate=in_range)


class _Map(fields.Field[Table]):
    """A table with user-defined keys. Unlike fields.Dict, it retains a valid key whose value is invalid."""

    def __init__(self, values: fields.Field[Any], parse_key: _Parser = _parse_name) -> None:
        super().__init__(load_default={})
        self._values, self._parse_key = values, parse_key

    def _deserialize(self, value: Any, attr: str | None, *_args: Any, **_kwargs: Any) -> Table:
        is_by_locale = self._parse_key is parse_locale
        if not isinstance(value, dict):
            raise ValidationError(
                f'{_NOT_A_TABLE}, as in {attr}.en = "..."' if is_by_locale else _NOT_A_TABLE
            )
        result: Table = {}
        errors: Table = {}
        for key, entry in value.items():
            try:
                self._parse_key(key)
                result[key] = self._values.deserialize(entry)
            except ValidationError as error:
                result[key], errors[key] = error.valid_data, error.messages
            except ValueError as error:
                errors[key] = [str(error) if is_by_locale else f"this name {error}"]
        if errors:
            raise ValidationError(errors, valid_data=result)
        return result


def _build_locale_map(max_length: int) -> _Map:
    return _Map(_Scalar(partial(_parse_text, max_length=max_length)), parse_locale)


class _TableSchema(Schema):
    error_messages = {"type": _NOT_A_TABLE}  # noqa: RUF012

    class Meta:
        unknown = EXCLUDE  # reported by _validate_table, with a suggestion
        register = False

    def find_errors(self, data: Table, original: Table) -> _Errors:
        """Run the checks that involve several keys. `data` lacks a required key whose value is invalid."""
        yield from ()

    @validates_schema(pass_original=True, skip_on_field_errors=False)
    def _validate_table(self, data: Table, original: object, **_kwargs: Any) -> None:
        for name, field in self.fields.items():
            if name not in data and field.load_default is not missing:
                data[name] = field.load_default
        if not isinstance(original, dict):
            return
        errors: Table = {}
        for (*parents, key), message in (
            *self.find_errors(data, original),
            *self._find_unknown_keys(original),
        ):
            table = reduce(lambda table, parent: table.setdefault(parent, {}), parents, errors)
            table.setdefault(key, []).append(message)
        if errors:
            raise ValidationError(errors)

    def _find_unknown_keys(self, original: Table) -> _Errors:
        for key, value in original.items():
            if key not in self.fields:
                hint = format_suggestion(key, self.fields)
                if isinstance(value, dict) and len(original) == 1 and not isinstance(self, CatalogSchema):
                    hint += ' (a name with a dot needs quotes, as in [types."order.paid"])'
                yield (key,), f"is not a known key{hint}"


class _ArgumentSchema(_TableSchema):
    """An absent option has the default of the Argument class."""

    type = _Choice(arguments.ARGUMENT_TYPES, "text")
    required = _Scalar(_parse_boolean, True)


class _TextSchema(_ArgumentSchema):
    max_length = _build_integer_field(1, 10_000)
    strict = _Scalar(_parse_boolean, False)


class _DateSchema(_ArgumentSchema):
    style = _Choice(formats.DATE_STYLES, "medium")


class _NumberSchema(_ArgumentSchema):
    min = _build_integer_field(-arguments.NUMBER_LIMIT, arguments.NUMBER_LIMIT)
    max = _build_integer_field(-arguments.NUMBER_LIMIT, arguments.NUMBER_LIMIT)

    def find_errors(self, data: Table, original: Table) -> _Errors:
        if "min" in data and "max" in data and data["min"] > data["max"]:
            yield ("min",), "must not be above max"


class _MoneySchema(_NumberSchema):
    currency_arg = _Scalar(_parse_identifier, "currency")
    currency = _Scalar(formats.validate_currency_code, None)


class _ArgumentField(fields.Field[arguments.Argument]):
    """Selects the schema by `type`. An invalid table still yields an Argument, to check templates against."""

    _schemas: ClassVar[dict[str, Schema]] = {
        "text": _TextSchema(),
        "money": _MoneySchema(),
        **dict.fromkeys(("integer", "number"), _NumberSchema()),
        **dict.fromkeys(("date", "datetime"), _DateSchema()),
        **dict.fromkeys(("boolean", "currency", "path"), _ArgumentSchema()),
    }

    def _deserialize(self, value: Any, *_args: Any, **_kwargs: Any) -> arguments.Argument:
        type_name = str(value.get("type")).lower() if isinstance(value, dict) else "text"
        try:
            return self._build_argument(self._schemas.get(type_name, self._schemas["text"]).load(value))
        except ValidationError as error:
            argument: Any = self._build_argument(error.valid_data)
            raise ValidationError(error.messages, valid_data=argument) from None

    @staticmethod
    def _build_argument(options: Any) -> arguments.Argument:
        return arguments.ARGUMENT_TYPES[options.pop("type")](**options)


class _CategorySchema(_TableSchema):
    label = _build_locale_map(100)
    default_expiry = _Scalar(_parse_optional_duration, None)
    max_expiry = _Scalar(_parse_optional_duration, None)
    retention = _Scalar(_parse_optional_duration, None)
    closed_to = _build_list_field(_Choice(KINDS), (), allow_empty=True)

    def find_errors(self, data: Table, original: Table) -> _Errors:
        if data["default_expiry"] and data["max_expiry"] and data["default_expiry"] > data["max_expiry"]:
            yield ("default_expiry",), "must not be longer than max_expiry"


class _ActionSchema(_TableSchema):
    label = _build_locale_map(100)
    style = _Choice(ACTION_STYLES, "secondary")
    link = _Scalar(_parse_link, "")

    def find_errors(self, data: Table, original: Table) -> _Errors:
        for tag, label in data["label"].items():
            if label and re.search(r"\{\w+[,}]", label):
                yield ("label", tag), "is plain text, so it cannot have a placeholder"


class _ThrottleSchema(_TableSchema):
    limit = _build_integer_field(1, _MAX_THROTTLE_LIMIT)
    window = _Scalar(_parse_duration)

    def find_errors(self, data: Table, original: Table) -> _Errors:
        if "limit" not in original:
            yield ("limit",), "is required"


class _TypeSchema(_TableSchema):
    category = _Scalar(_parse_name)
    priority = _Choice(PRIORITIES, DEFAULT_PRIORITY)
    icon = _Scalar(_parse_icon, DEFAULT_ICON)
    kinds = _build_list_field(_Choice(KINDS), (USER,))
    aggregates = _Scalar(_parse_boolean, False)
    once_per_actor = _Scalar(_parse_boolean, False)
    throttle = fields.Nested(_ThrottleSchema(), load_default=None)
    requires_actor = _Scalar(_parse_boolean, False)
    requires_expiry = _Scalar(_parse_boolean, False)
    retired = _Scalar(_parse_boolean, False)
    mutable = _Scalar(_parse_boolean, None)
    link = _Scalar(_parse_link, "")
    refs = _build_list_field(_Scalar(_parse_name), None, allow_empty=True)
    label = _build_locale_map(100)
    args = _Map(_ArgumentField(), _parse_argument_name)
    data = _build_list_field(_Scalar(_parse_identifier), (), allow_empty=True)
    actions = _Map(fields.Nested(_ActionSchema()))
    title = _build_locale_map(4000)
    body = _build_locale_map(4000)

    def find_errors(self, data: Table, original: Table) -> _Errors:
        yield from self._find_link_errors(data)
        for name in data["data"]:
            if name not in data["args"]:
                yield ("data",), f"{name} is not a declared argument{format_suggestion(name, data['args'])}"
        if len(data["actions"]) > MAX_ACTIONS:
            yield (
                ("actions", list(data["actions"])[MAX_ACTIONS]),
                f"exceeds the limit of {MAX_ACTIONS} actions",
            )
        yield from self._find_currency_errors(data["args"], original)
        yield from self._compile_templates(data, "title")
        yield from self._compile_templates(data, "body")
        # A fallback for only the title or the body would put two languages in one notification.
        if data["title"] and data["body"]:
            for locale in sorted(data["title"].keys() ^ data["body"].keys()):
                present, absent = ("title", "body") if locale in data["title"] else ("body", "title")
                yield (present, locale), f"needs {absent}.{locale} as well"

    @staticmethod
    def _find_link_errors(data: Table) -> _Errors:
        links: dict[KeyPath, str] = {("link",): data["link"]}
        links |= {("actions", key, "link"): action["link"] for key, action in data["actions"].items()}
        for path, link in links.items():
            yield from ((path, message) for message in find_pattern_errors(link, data["args"]))
        if data["refs"] == [] and any("{id}" in link for link in links.values()):
            yield ("refs",), "must not be empty, since the link needs an {id}"

    @staticmethod
    def _find_currency_errors(args: Table, original: Table) -> _Errors:
        currencies = [name for name, argument in args.items() if isinstance(argument, arguments.Currency)]
        for name, argument in args.items():
            if not isinstance(argument, arguments.Money) or argument.currency_arg in currencies:
                continue
            if "currency_arg" in original["args"][name]:
                hint = format_suggestion(argument.currency_arg, currencies)
                yield ("args", name, "currency_arg"), f"must name an argument of type currency{hint}"
            elif argument.currency_arg in args:
                yield ("args", argument.currency_arg, "type"), f'must be "currency", since {name} uses it'

    @staticmethod
    def _compile_templates(data: Table, key: str) -> _Errors:
        """Replace `data[key]` by a Template for each normalized locale, or None where the text is invalid."""
        templates: dict[str, Template | None] = {}
        for tag, text in data[key].items():
            locale = parse_locale(tag)
            try:
                templates[locale] = text and compile_template(text.strip(), locale, data["args"])
            except ValueError as error:
                templates[locale] = None
                yield (key, tag), str(error)
        data[key] = templates


class _QuerySchema(_TableSchema):
    id_type = _Choice(("text", "bigint", "uuid"), "text")
    timeout = _build_timeout_field(2)


class _RecipientSchema(_QuerySchema):
    available = _Scalar(partial(_parse_sql, ("ids",)))

    def find_errors(self, data: Table, original: Table) -> _Errors:
        if "available" in data and not _SQL_PARAMETER.search(data["available"]):
            yield ("available",), "must use :ids, as in WHERE id = ANY(:ids)"


class _GroupSchema(_QuerySchema):
    member_kind = _Choice(KINDS, ACCOUNT)
    members = _Scalar(partial(_parse_sql, ("id", "tenant")))
    timeout = _build_timeout_field(30)


class _TargetSchema(_QuerySchema):
    target_type = _Scalar(_parse_name, None)
    id_in = _Choice(("target_id", "target_key", "none"), "target_id")
    check = _Scalar(
        lambda value: "" if value == "" else _parse_sql(("id", "account_id", "tenant"), value), ""
    )


class _SourceSchema(_TableSchema):
    cron = _Scalar(_parse_cron)
    enabled = _Scalar(_parse_boolean, True)
    query = _Scalar(partial(_parse_sql, ("due_at", "due_date")))
    timeout = _build_timeout_field(30)


class _RateLimitSchema(_TableSchema):
    limit = _build_integer_field(1, 1_000_000_000)
    window = _Scalar(_parse_duration, timedelta(seconds=1))

    def find_errors(self, data: Table, original: Table) -> _Errors:
        if "limit" not in original:
            yield ("limit",), "is required"


class _ChannelSchema(_TableSchema):
    """The options of the delivery queue. A subclass's own keys become `Channel.options`."""

    default_after: ClassVar[timedelta | None] = None

    on = _Choice(("delivered", "unread"), "delivered")
    after = _Scalar(_parse_optional_duration, None)
    types = _build_list_field(_Scalar(_parse_name), None)
    categories = _build_list_field(_Scalar(_parse_name), None)
    kinds = _build_list_field(_Choice(KINDS), KINDS)
    digest = _Scalar(_parse_optional_duration, None)
    rate_limit = fields.Nested(_RateLimitSchema(), load_default=None)

    def find_errors(self, data: Table, original: Table) -> _Errors:
        if data["on"] != "unread" and data["after"]:
            yield ("after",), 'is allowed only with on = "unread"'
        elif data["on"] == "unread" and str(original.get("after", "never")).lower() == "never":
            data["after"] = self.default_after
            if not self.default_after:
                yield ("after",), 'is required with on = "unread", as a duration such as "15m"'


class _EmailSchema(_ChannelSchema):
    default_after = timedelta(minutes=10)

    on = _Choice(("delivered", "unread"), "unread")
    reply_to = _Scalar(parse_mailbox, None)
    layout = _Scalar(_parse_text, None)
    layout_text = _Scalar(validate_layout, None)  # the loader sets it to the content of the file `layout`

    class Meta(_ChannelSchema.Meta):
        include: ClassVar = {"from": _Scalar(parse_mailbox)}


class _WebhookSchema(_ChannelSchema):
    url = _Scalar(_parse_url)
    secret_env = _Scalar(_parse_variable_name)
    on = _Choice(("delivered", "unread", "action"), "delivered")

    def find_errors(self, data: Table, original: Table) -> _Errors:
        yield from super().find_errors(data, original)
        if data["on"] == "action" and data["digest"]:
            yield ("digest",), 'is not allowed with on = "action"'


class _ChannelsSchema(_TableSchema):
    email = fields.Nested(_EmailSchema())
    web_push = fields.Nested(_ChannelSchema())
    chat = fields.Nested(_ChannelSchema())


class CatalogSchema(_TableSchema):
    """With `is_stored`, a template's `syntax_errors` are tolerated, because an earlier release accepted them."""

    default_locale = _Scalar(lambda value: normalize_locale(_parse_text(value)), "en")
    someone = _build_locale_map(100)
    categories = _Map(fields.Nested(_CategorySchema()), _parse_category_name)
    types = _Map(fields.Nested(_TypeSchema()))
    channels = fields.Nested(_ChannelsSchema(), load_default={})
    webhooks = _Map(fields.Nested(_WebhookSchema()))
    recipients = _Map(fields.Nested(_RecipientSchema()), _parse_recipient_kind)
    groups = _Map(fields.Nested(_GroupSchema()), _parse_group_kind)
    targets = _Map(fields.Nested(_TargetSchema()))
    sources = _Map(fields.Nested(_SourceSchema()))

    def __init__(self, *, is_stored: bool) -> None:
        super().__init__()
        self._is_stored = is_stored

    def find_errors(self, data: Table, original: Table) -> _Errors:
        if not original.get("types"):
            yield ("types",), "needs at least one [types.NAME], here or in a preset listed with this file"
        for name, table in data["types"].items():
            if "category" in table:
                path: KeyPath = ("types", name, "category")
                yield from _find_undeclared(data, "categories", [table["category"]], path)
            if (locale := data["default_locale"]) not in table["title"]:
                yield ("types", name, "title", locale), "is required, since it is the default locale"
            for key, action in table["actions"].items():
                if locale not in map(parse_locale, action["label"]):
                    path = ("types", name, "actions", key, "label", locale)
                    yield path, "is required, since it is the default locale"
            if not self._is_stored:
                yield from find_syntax_errors(name, table)
        for parent in ("channels", "webhooks"):
            for name, table in data[parent].items():
                for section in ("types", "categories"):
                    yield from _find_undeclared(data, section, table[section] or (), (parent, name, section))


def _find_undeclared(data: Table, section: str, names: Collection[str], path: KeyPath) -> _Errors:
    for name in names:
        if name not in data[section]:
            yield path, f"{name} is not declared under [{section}]{format_suggestion(name, data[section])}"


def find_syntax_errors(type_name: str, table: Table) -> _Errors:
    """Yield the placeholders of other template languages in a loaded `[types.NAME]` table."""
    for key in ("title", "body"):
        for locale, template in table[key].items():
            for message in template.syntax_errors if template else ():
                yield ("types", type_name, key, locale), message


def format_key_path(path: KeyPath) -> str:
    """Return `path` as a TOML dotted key."""
    keys = (key if _BARE_KEY.fullmatch(key) else json.dumps(key, ensure_ascii=False) for key in path)
    return ".".join(key[:80] for key in keys)


def flatten_errors(
    messages: Any, value: Any, files: Mapping[KeyPath, str], path: KeyPath = (), file: str = ""
) -> Iterator[Problem]:
    """Convert marshmallow's nested `messages` about `value`. An absent key is attributed to its table's file."""
    file = file if value is missing else files[path]
    if isinstance(messages, list):
        for message in messages:
            example = f", as in [{format_key_path(path)}]" if message == _NOT_A_TABLE else ""
            yield Problem(f"{file}: {format_key_path(path)}", message + example)
        return
    for key, nested in messages.items():
        if value is missing or isinstance(value, dict):
            child = value.get(key, missing) if isinstance(value, dict) else missing
            yield from flatten_errors(nested, child, files, (*path, key), file)
        elif isinstance(key, int):
            yield from flatten_errors([f"item {key + 1}: {text}" for text in nested], value, files, path)
        # Any other key would report what is absent from a value that is not a table, which repeats that error.
        elif key == SCHEMA:
            yield from flatten_errors(nested, value, files, path)
