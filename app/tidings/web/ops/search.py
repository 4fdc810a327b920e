"""The results of the search box."""

from flask import redirect, render_template, url_for
from werkzeug import Response

from tidings.ops.explain.explanation import UNKNOWN_EVENT_CAUSES, format_address
from tidings.ops.search import search_identifiers
from tidings.web.ops.parameters import parse_text
from tidings.web.runtime import get_catalog, get_runtime


def show_search() -> Response | str:
    text, catalog = parse_text("q"), get_catalog()
    with get_runtime().db.connect() as conn:
        result = search_identifiers(conn, catalog, text)
    matches = [
        *(("Event", each, url_for(".show_explanation", event_id=each)) for each in result.event_ids),
        *(
            ("Recipient", format_address(each), url_for(".show_recipient", kind=each.kind, id=each.id))
            for each in result.recipients
        ),
        *(
            ("Reference", f"{each.type}:{each.id}", url_for(".show_reference", type=each.type, id=each.id))
            for each in result.references
        ),
    ]
    if len(matches) == 1:
        return redirect(matches[0][2])
    return render_template("ops/search.html", text=text, matches=matches, causes=UNKNOWN_EVENT_CAUSES)
