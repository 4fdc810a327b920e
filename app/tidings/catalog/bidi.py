"""Keeps inserted text from reordering the text around it (Unicode Standard Annex #9)."""

import re
from collections.abc import Iterable

_FSI, _PDI, _PDF = "\u2068", "\u2069", "\u202c"
_LRM, _RLM = "\u200e", "\u200f"
_ISOLATE_INITIATORS = "\u2066\u2067\u2068"
# Embeddings, overrides, isolates and their terminators.
_CONTROLS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
# RLM and the blocks that Unicode reserves for right-to-left scripts.
_RTL_RANGES = "\u200f\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefe\U00010800-\U00010fff\U0001e800-\U0001efff"

_CONTROL = re.compile(f"[{_CONTROLS}]")
_RTL = re.compile(f"[{_RTL_RANGES}]")
_RTL_OR_CONTROL = re.compile(f"[{_RTL_RANGES}{_CONTROLS}]")
_LTR_OR_CONTROL = re.compile(rf"[^\W\d_{_RTL_RANGES}]|[\u200e{_CONTROLS}]")
_STRONG = re.compile(rf"(?P<rtl>[{_RTL_RANGES}])|[^\W\d_]|{_LRM}")
# A paragraph separator terminates every control, so each paragraph is handled separately.
_PARAGRAPH = re.compile("[^\n\r\x1c-\x1e\x85\u2029]+")


def remove_unmatched_controls(text: str) -> str:
    """Remove controls that are not closed, and terminators that close nothing."""
    if text.isascii() or not _CONTROL.search(text):
        return text
    return _PARAGRAPH.sub(lambda match: _balance_paragraph(match[0]), text)


def isolate_text(text: str, *, is_context_rtl: bool) -> str:
    """Prepare `text` for insertion. It is unchanged if it has the context's direction and no controls."""
    if not is_context_rtl and (text.isascii() or not _RTL_OR_CONTROL.search(text)):
        return text
    return _PARAGRAPH.sub(lambda match: _isolate_paragraph(match[0], is_context_rtl), text)


def mark_direction(text: str, isolated_values: Iterable[str]) -> str:
    """Prefix a directional mark if an isolated value would otherwise determine the direction of `text`.

    HTML's dir="auto" takes the first strong character, even if it is inside an isolate.
    """
    first = _STRONG.search(text)
    if not first or _FSI not in text[: first.start()]:
        return text
    template_text = text
    for value in sorted(isolated_values, key=len, reverse=True):
        template_text = template_text.replace(value, "")
    first_outside = _STRONG.search(template_text)
    if not first_outside or first_outside.lastgroup == first.lastgroup:
        return text
    return (_RLM if first_outside["rtl"] else _LRM) + text


def build_search_pattern(text: str) -> str:
    """Return a regular expression for every form of `text` in rendered output; empty if `text` is whitespace."""
    forms = {text, remove_unmatched_controls(text)}
    forms.update(isolate_text(text, is_context_rtl=is_rtl) for is_rtl in (False, True) if text.strip())
    alternatives = sorted(filter(None, {form.strip() for form in forms}), key=len, reverse=True)
    return f"(?:{'|'.join(map(re.escape, alternatives))})" if alternatives else ""


def _isolate_paragraph(text: str, is_context_rtl: bool) -> str:
    text = _balance_paragraph(text)
    if is_context_rtl:
        # Without a right-to-left letter, "+84 90 123" would be displayed as "123 90 84+".
        needs_isolation = bool(_LTR_OR_CONTROL.search(text) or not _RTL.search(text))
    else:
        needs_isolation = bool(_RTL_OR_CONTROL.search(text))
    return f"{_FSI}{text}{_PDI}" if needs_isolation else text


def _balance_paragraph(text: str) -> str:
    open_indexes: list[int] = []
    unmatched_indexes = set()
    isolate_depth = 0
    for match in _CONTROL.finditer(text):
        control, index = match[0], match.start()
        if control not in (_PDF, _PDI):
            open_indexes.append(index)
            isolate_depth += control in _ISOLATE_INITIATORS
        elif control == _PDF and open_indexes and text[open_indexes[-1]] not in _ISOLATE_INITIATORS:
            open_indexes.pop()
        elif control == _PDI and isolate_depth:
            isolate_depth -= 1
            while text[open_index := open_indexes.pop()] not in _ISOLATE_INITIATORS:
                unmatched_indexes.add(open_index)
        else:
            unmatched_indexes.add(index)
    unmatched_indexes.update(open_indexes)
    if not unmatched_indexes:
        return text
    return _CONTROL.sub(lambda match: "" if match.start() in unmatched_indexes else match[0], text)
