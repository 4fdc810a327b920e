"""The form that sends an announcement or a test event: edit, preview, confirm."""

from collections import defaultdict
from typing import Any
from uuid import uuid4

from flask import redirect, render_template, request, url_for
from werkzeug import Response

from tidings.catalog.model import Catalog, NotificationType
from tidings.errors import InvalidError
from tidings.ops.drafts import build_draft, list_sent_events, publish_draft
from tidings.ops.preview import render_event_previews
from tidings.web.ops.parameters import PAGE_SIZE
from tidings.web.runtime import get_catalog, get_runtime

DEFAULT_TYPE = "SYSTEM_ANNOUNCEMENT"


def show_send_form() -> str:
    return _render_form(get_catalog(), {})


def submit_send_form() -> Response | str | tuple[str, int]:
    catalog, step = get_catalog(), request.args.get("step")
    if step == "edit":
        return _render_form(catalog, {})
    form = request.form.to_dict()
    if step != "confirm":
        form["event_id"] = f"ops-{uuid4()}"
    elif not form.get("event_id", "").strip():
        raise InvalidError.from_field("event_id", "is required; the preview generates it")
    try:
        draft, event = build_draft(catalog, _get_type(catalog), form, get_runtime().settings.timezone)
    except InvalidError as error:
        errors = defaultdict(list)
        for problem in error.problems:
            errors[problem.field].append(problem.message)
        return _render_form(catalog, dict(errors)), 422
    if step != "confirm":
        previews = render_event_previews(catalog, event)
        return render_template("ops/send_preview.html", event=event, previews=previews, form=form)
    with get_runtime().db.connect() as conn:
        publish_draft(conn, catalog, draft)
    return redirect(url_for(".show_explanation", event_id=event.event_id, sent=1), 303)


def _list_types(catalog: Catalog) -> dict[str, NotificationType]:
    return {name: each for name, each in catalog.types.items() if each.kinds and not each.retired}


def _get_type(catalog: Catalog) -> NotificationType:
    types = _list_types(catalog)
    name = request.args.get("type") or (DEFAULT_TYPE if DEFAULT_TYPE in types else next(iter(types), ""))
    if name not in types:
        raise InvalidError.from_field("type", "is not a type of the catalog that can be sent")
    return types[name]


def _render_form(catalog: Catalog, errors: dict[str, list[str]]) -> str:
    context: dict[str, Any] = {"type": _get_type(catalog), "types": _list_types(catalog), "errors": errors}
    with get_runtime().db.connect() as conn:
        context["sent_events"] = list_sent_events(conn, PAGE_SIZE)
    return render_template("ops/send.html", zone=get_runtime().settings.timezone, **context)
