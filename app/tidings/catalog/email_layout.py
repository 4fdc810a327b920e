"""The Jinja file that replaces the default e-mail layout. It is stored with the catalog, so workers need no file."""

from functools import cache

lazy from jinja2 import Environment, StrictUndefined, TemplateSyntaxError, meta
lazy from jinja2.sandbox import SandboxedEnvironment
lazy from markupsafe import Markup, escape

from tidings.catalog.templates import format_suggestion
from tidings.validation import validate_text

MAX_LAYOUT_LENGTH = 100_000
# docs/email.md describes each.
LAYOUT_VARIABLES = (
    "subject", "items", "more", "labels", "locale", "direction", "sender_name", "address", "tenant", "app_url",
    "unsubscribe_url",
)  # fmt: skip


def _convert_line_breaks(text: str) -> Markup:
    return Markup("<br>".join(escape(text).splitlines()))


@cache
def get_layout_environment() -> Environment:
    environment = SandboxedEnvironment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["linebreaks"] = _convert_line_breaks
    return environment


def validate_layout(value: object) -> str:
    text = validate_text(value, MAX_LAYOUT_LENGTH)
    try:
        tree = get_layout_environment().parse(text)
        variables = meta.find_undeclared_variables(tree)
    except TemplateSyntaxError as error:
        raise ValueError(f"is not a valid Jinja template: {error.message} (line {error.lineno})") from None
    except RecursionError, SyntaxError:
        raise ValueError("is nested too deeply") from None
    if any(True for _ in meta.find_referenced_templates(tree)):
        raise ValueError("must be one file, without extends, include or import")
    for name in sorted(variables.difference(LAYOUT_VARIABLES)):
        raise ValueError(f"uses the unknown variable {name}{format_suggestion(name, LAYOUT_VARIABLES)}")
    return text
