"""Formats a chat message in which a notification's text can neither mention anyone nor make a link."""

import re
from dataclasses import replace

from apprise import NotifyFormat
from apprise.conversion import convert_between

from tidings.channels.content import Content, Item

_ZERO_WIDTH_SPACE = "\u200b"
# Services find mentions and URLs in text that has no markup, and some ignore backslash escapes. A zero-width
# space ends the token for all of them. It is inserted:
_TOKEN_BREAK = re.compile(
    r"""
      (?<=[@＠<])(?=\S)                      # in @channel, <!here>, <@id> and <at>
    | (?<=\#)(?=\*)                          # in Zulip's #**stream**
    | (?<=\])(?=[(\[:])                      # in [text](url) and [text][reference]
    | (?<=:)(?=//) | (?<=[A-Za-z]:)(?=\S)    # after a scheme
    | (?<=\w[.。．｡])(?=[^\W\d_]{2})          # before a top-level domain
    | (?<=\d\.)(?=\d{1,3}\.\d{1,3}\.\d)      # in an IPv4 address
    """,
    re.VERBOSE,
)
MIN_BODY_LENGTH = 20


def escape_mentions_and_links(text: str) -> str:
    return _TOKEN_BREAK.sub(_ZERO_WIDTH_SPACE, text)


def format_body(content: Content, body_format: NotifyFormat, *, has_title: bool, max_bytes: int) -> str:
    """Drop the oldest items, then shorten the text, until it fits: truncating the result would cut a link."""
    while True:
        body = _format_content(content, body_format, has_title)
        *newer_items, oldest = content.items
        if len(body.encode()) <= max_bytes:
            return body
        if newer_items:
            content = replace(content, items=tuple(newer_items), remaining_count=content.remaining_count + 1)
        elif len(oldest.body) > MIN_BODY_LENGTH:
            content = replace(
                content, items=(replace(oldest, body=oldest.body[: len(oldest.body) * 3 // 4] + "…"),)
            )
        else:
            return body


def _format_content(content: Content, body_format: NotifyFormat, has_title: bool) -> str:
    """Without `has_title`, the service shows the title separately."""
    is_markdown, is_digest = (
        body_format == NotifyFormat.MARKDOWN,
        len(content.items) + content.remaining_count > 1,
    )

    def format_text(text: str) -> str:
        return str(convert_between(NotifyFormat.TEXT, body_format, escape_mentions_and_links(text)))

    def format_title(text: str) -> str:
        return f"**{format_text(text.strip())}**" if is_markdown else format_text(text)

    def format_item(item: Item) -> str:
        links = [(action.label, action.url) for action in item.actions]
        if is_markdown:
            links = [(content.labels.view, item.url), *links] if item.url else links
            link_lines = [" · ".join(f"[{format_text(label)}]({url})" for label, url in links)]
        else:
            link_lines = [item.url or "", *(f"{format_text(label)}: {url}" for label, url in links)]
        lines = [
            format_title(item.title) if is_digest or has_title else "",
            format_text(item.body),
            *link_lines,
        ]
        # In Markdown, a line break needs two trailing spaces.
        return ("  \n" if is_markdown else "\n").join(filter(None, lines))

    paragraphs = [format_title(content.title)] if is_digest and has_title else []
    paragraphs += [*map(format_item, content.items), content.labels.format_more(content.remaining_count)]
    # Apprise requires a body.
    return "\n\n".join(filter(None, paragraphs)) or format_text(content.title)
