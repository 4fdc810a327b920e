"""Renders the text and HTML parts of an e-mail."""

from dataclasses import dataclass
from importlib import resources

import css_inline

from tidings.catalog.email_layout import get_layout_environment
from tidings.channels.content import Content, Item

# `used` would drop the rules for elements that only the rendered template has.
_INLINER = css_inline.CSSInliner(template_syntax=["jinja"], keep_uninlined_css="all", minify_css=True)


@dataclass(frozen=True, slots=True)
class LayoutInput:
    content: Content
    sender_name: str
    address: str
    tenant: str | None
    app_url: str
    unsubscribe_url: str | None


class Layout:
    """Inlines the CSS once, in the template, and not in each message. It loads no linked stylesheet."""

    def __init__(self, text: str | None = None) -> None:
        text = text or (resources.files(__package__) / "layout.html").read_text(encoding="utf-8")
        self._template = get_layout_environment().from_string(_INLINER.inline(text))

    def render_html(self, values: LayoutInput) -> str:
        content, labels = values.content, values.content.labels
        return self._template.render(
            subject=content.title,
            items=content.items,
            more=labels.format_more(content.remaining_count),
            labels=labels,
            locale=labels.locale,
            direction=labels.direction,
            sender_name=values.sender_name,
            address=values.address,
            tenant=values.tenant,
            app_url=values.app_url,
            unsubscribe_url=values.unsubscribe_url,
        )


def render_plain_text(values: LayoutInput) -> str:
    content, labels = values.content, values.content.labels
    paragraphs = [content.title] if len(content.items) + content.remaining_count > 1 else []
    paragraphs += map(_format_item, content.items)
    if content.remaining_count:
        paragraphs.append(f"{labels.format_more(content.remaining_count)}\n{values.app_url}".strip())
    footer = ["-- ", values.sender_name, f"{labels.sent_to} {values.address}"]
    if values.unsubscribe_url:
        footer.append(f"{labels.unsubscribe}: {values.unsubscribe_url}")
    return "\n\n".join([*paragraphs, "\n".join(filter(None, footer))]) + "\n"


def _format_item(item: Item) -> str:
    links = [f"{action.label}: {action.url}" for action in item.actions]
    return "\n".join(filter(None, [item.title, item.body, item.time, item.url, *links]))
