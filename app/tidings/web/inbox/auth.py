"""Authentication and rate limiting of inbox requests."""

from dataclasses import dataclass, replace

from flask import g, request

from tidings.auth import Identity, parse_bearer_token
from tidings.catalog.model import Catalog
from tidings.db.database import Database
from tidings.errors import ForbiddenError
from tidings.inbox.access import RECIPIENT_DISABLED_MESSAGE
from tidings.recipients.host_queries import find_unavailable_recipients
from tidings.web.runtime import Runtime

MAX_BODY_BYTES = 64 * 1024
# The WSGI environ key of the recipient that a verified token names, set even if access is then denied.
RECIPIENT_KEY = "tidings.recipient"


@dataclass(frozen=True, slots=True)
class RequestContext:
    db: Database
    catalog: Catalog
    identity: Identity
    accept_language: str


def authenticate_recipient(runtime: Runtime, kind: str) -> None:
    """Verify the token. Each inbox query checks revocation and the built-in directory in SQL."""
    environ = request.environ
    if environ["REQUEST_METHOD"] == "OPTIONS":
        return
    identity = runtime.verifier.verify_token(parse_bearer_token(environ.get("HTTP_AUTHORIZATION")))
    environ[RECIPIENT_KEY] = identity.recipient
    if identity.recipient.kind != kind:
        raise ForbiddenError(f"this API requires kind={kind}; the token has kind={identity.recipient.kind}")
    catalog = runtime.catalogs.get_catalog()
    if kind in catalog.uuid_kinds:
        identity = replace(identity, recipient=catalog.normalize_recipient(identity.recipient))
    runtime.limiter.count_request(identity.recipient)
    if environ.get("QUERY_STRING"):
        identity = identity.select_tenant(request.args.get("tenant"))
    if kind in catalog.recipients and find_unavailable_recipients(runtime.db, catalog, [identity.recipient]):
        raise ForbiddenError(RECIPIENT_DISABLED_MESSAGE)
    request.max_content_length = MAX_BODY_BYTES
    g.context = RequestContext(runtime.db, catalog, identity, environ.get("HTTP_ACCEPT_LANGUAGE", ""))


def get_context() -> RequestContext:
    context: RequestContext = g.context
    return context
