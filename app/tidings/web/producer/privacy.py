"""The routes that export and erase a recipient's data and revoke a recipient's tokens, and delete a tenant."""

from flask import Response

from tidings.domain import Recipient
from tidings.privacy.erase_tenant import erase_tenant
from tidings.privacy.erasure import erase_subject
from tidings.privacy.export import export_subject
from tidings.privacy.subject_rows import Tenant
from tidings.privacy.tokens import revoke_tokens
from tidings.web.producer.auth import commit_audit_entry, create_producer_blueprint
from tidings.web.producer.schemas import ErasureSchema, ExportSchema, TenantErasureSchema
from tidings.web.responses import make_empty_response, make_json_response
from tidings.web.runtime import get_catalog, get_runtime

blueprint = create_producer_blueprint(
    "privacy", "One recipient's or tenant's data. An unknown id is not an error."
)


@blueprint.route("/recipients/<kind:kind>/<id:id>/export")
@blueprint.response(200, ExportSchema)
def export_recipient(kind: str, id: str) -> Response:
    """Stream all data that is stored about a recipient"""
    catalog = get_catalog()
    commit_audit_entry("export", f"{kind}:{id}")
    chunks = export_subject(get_runtime().db, catalog, Recipient(kind, id))
    return Response(chunks, content_type="application/json", headers={"Cache-Control": "no-store"})


@blueprint.route("/recipients/<kind:kind>/<id:id>/erase", methods=["POST"])
@blueprint.response(200, ErasureSchema)
def erase_recipient(kind: str, id: str) -> Response:
    """Erase a recipient's data, including from other recipients' notifications"""
    catalog = get_catalog()
    commit_audit_entry("erase", f"{kind}:{id}")
    return make_json_response(erase_subject(get_runtime().db, catalog, Recipient(kind, id)))


@blueprint.route("/recipients/<kind:kind>/<id:id>/revoke-tokens", methods=["POST"])
@blueprint.response(204)
def revoke_recipient_tokens(kind: str, id: str) -> Response:
    """Revoke a recipient's tokens and close their sockets; tokens issued after the response are valid"""
    commit_audit_entry("revoke tokens", f"{kind}:{id}")
    revoke_tokens(get_runtime().db, Recipient(kind, id))
    return make_empty_response()


@blueprint.route("/tenants/<id:id>", methods=["DELETE"])
@blueprint.response(200, TenantErasureSchema)
def delete_tenant(id: str) -> Response:
    """Delete a tenant's notifications, events, announcements, mutes and queued channel messages

    It commits in batches, so repeat a request that was interrupted.
    """
    catalog = get_catalog()
    commit_audit_entry("delete tenant", f"tenant:{id}")
    return make_json_response(erase_tenant(get_runtime().db, catalog, Tenant(id)))
