"""The demo page and its endpoints. A request selects a fixed recipient or button, and none of its data is stored."""

from contextlib import suppress
from datetime import timedelta

from flask import Blueprint, Response, render_template, request

from tidings.auth import mint_token
from tidings.errors import ForbiddenError, NotFoundError, UnauthorizedError
from tidings.events.publisher import publish_events
from tidings.recipients.contacts import Contact, validate_contact_field
from tidings.recipients.directory import upsert_groups, upsert_recipients, upsert_resources
from tidings.recipients.host_queries import find_unavailable_recipients
from tidings.web.demo import sample_data
from tidings.web.demo.auth import add_security_headers, reject_cross_site_request
from tidings.web.demo.snippets import build_snippets
from tidings.web.responses import make_empty_response, make_json_response
from tidings.web.runtime import get_catalog, get_runtime
lazy from tidings.web.demo.email_preview import render_email_preview  # loads css_inline

TOKEN_LIFETIME = timedelta(minutes=15)
# Both demo users start signed in, so the cookie marks the signed-out state.
SIGNED_OUT_COOKIE_PREFIX = "tidings_demo_signed_out_"

blueprint = Blueprint(
    "demo", __name__, url_prefix="/demo", static_folder="static", template_folder="templates"
)
blueprint.before_request(reject_cross_site_request)
blueprint.after_request(add_security_headers)


@blueprint.get("/")
def show_page() -> str:
    """The stored catalog may lack the preset `demo`, so a button is shown only if its type exists."""
    types = get_catalog().types
    buttons = {name: each for name, each in sample_data.BUTTONS.items() if each.make_event()["type"] in types}
    return render_template("demo.html", buttons=buttons, tenants=sample_data.TENANTS)


@blueprint.get("/email")
def show_email() -> str:
    timezone = None
    with suppress(ValueError):  # the browser may know a zone that the server does not
        timezone = validate_contact_field("timezone", request.args.get("timezone"))
    contact = Contact(request.args.get("language", "en")[:35], timezone=timezone)
    preview = render_email_preview(get_runtime(), get_catalog(), request.root_url, contact)
    return preview or render_template("no_email.html")


@blueprint.get("/token/<any(seller, office):user>")
def get_token(user: str) -> Response:
    if f"{SIGNED_OUT_COOKIE_PREFIX}{user}" in request.cookies:
        raise UnauthorizedError(f"the demo user {user!r} is signed out")
    tenants = list(sample_data.TENANTS) if user == "office" else []
    token = mint_token(get_runtime().settings, sample_data.RECIPIENTS[user], TOKEN_LIFETIME, tenants)
    return make_json_response({"token": token})


@blueprint.post("/sign-out/<any(seller, office):user>")
def sign_out(user: str) -> Response:
    response = make_empty_response()
    response.set_cookie(f"{SIGNED_OUT_COOKIE_PREFIX}{user}", "1", httponly=True, samesite="Strict")
    return response


@blueprint.post("/sign-in/<any(seller, office):user>")
def sign_in(user: str) -> Response:
    response = make_empty_response()
    response.delete_cookie(f"{SIGNED_OUT_COOKIE_PREFIX}{user}")
    return response


@blueprint.post("/start")
def seed_demo() -> Response:
    catalog = get_catalog()
    if find_unavailable_recipients(get_runtime().db, catalog, sample_data.RECIPIENTS.values()):
        raise ForbiddenError(
            "The stored catalog reads recipients from host tables, which lack the demo's recipients. "
            "Run the demo in another --data-dir."
        )
    with get_runtime().db.transaction() as conn:
        upsert_recipients(conn, sample_data.DIRECTORY)
        upsert_groups(conn, sample_data.GROUPS)
        upsert_resources(conn, sample_data.RESOURCES)
        publish_events(conn, catalog, sample_data.make_initial_events())
    return _make_snippets_response(next(iter(sample_data.BUTTONS.values())).make_event())


@blueprint.post("/press/<name>")
def publish_sample(name: str) -> Response:
    if (button := sample_data.BUTTONS.get(name)) is None:
        raise NotFoundError(f"the demo's buttons are {', '.join(sample_data.BUTTONS)}")
    catalog, events = get_catalog(), [button.make_event() for _ in range(button.event_count)]
    with get_runtime().db.connect() as conn:
        publish_events(conn, catalog, events)
    return _make_snippets_response(events[-1])


def _make_snippets_response(event: sample_data.Event) -> Response:
    return make_json_response(build_snippets(event, request.root_url.rstrip("/")))
