"""Makes the routes that must find every committed event cover those in external outboxes too."""

import re

from flask import Response, after_this_request, request

from tidings.events.external_outbox import flush_outboxes
from tidings.web.responses import make_error_response
from tidings.web.runtime import get_runtime

_TRACE_RULE = "/api/v1/events/<id:event_id>"
_LOOKUP_RULES = re.compile(r"/api/v1/((events|references|tenants)/.*|.*/(export|erase))")


def flush_before_lookup() -> None:
    """If an outbox cannot be flushed, the operation still applies to all other events, but does not report success."""
    outboxes, rule = get_runtime().external_outboxes, request.url_rule
    if not (outboxes and rule and _LOOKUP_RULES.fullmatch(rule.rule)):
        return
    names = flush_outboxes(outboxes)
    if not names or (rule.rule, request.method) == (_TRACE_RULE, "GET"):
        return

    @after_this_request
    def report_incomplete(response: Response) -> Response:
        if response.status_code not in (200, 204, 404):
            return response
        message = f"the events in the outbox of {', '.join(names)} could not be included; repeat the request"
        return make_error_response(503, message)
