"""The routes of a small issue tracker. The events that it publishes are in tracker.py."""

import os
from pathlib import Path
from threading import Thread

import tracker
from flask import Flask, abort, g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue as Response

from tidings_client import mint_token, user

DEFAULT_USER_ID = "ann"
ISSUE_PATH = "/<organization_id>/<project>/issues/<int(max=999999):number>"
DEMO_COMMENTS = (
    (1, "carla", "I can reproduce it. The reset link signs me out a second time."),
    (1, "bao", "The session is rotated twice. I have a fix on a branch."),
    (3, "carla", "@ann should the cursor be opaque, or is an offset enough?"),
    (5, "dev", "The hero image alone is 3 MB."),
)

app = Flask(__name__)
app.config.update(SECRET_KEY=os.urandom(32), SESSION_COOKIE_SAMESITE="Lax", MAX_CONTENT_LENGTH=16 * 1024)
app.jinja_env.globals["tidings_url"] = os.environ["TIDINGS_URL"]


@app.cli.command()
def create_tables() -> None:
    """Create the schema `tracker` with demo data."""
    with tracker.connect_database() as conn:
        conn.execute(Path(__file__).with_name("schema.sql").read_bytes())
        users = {row.id: row for row in conn.execute("SELECT * FROM tracker.users")}
        issues = {row.id: row for row in conn.execute("SELECT * FROM tracker.issues")}
        for issue_id, author_id, text in DEMO_COMMENTS:
            tracker.add_comment(conn, issues[issue_id], users[author_id], text)
        tracker.request_review(conn, issues[2], users["bao"])


@app.before_request
def load_request_context() -> None:
    """Load the user, and the organization and issue in the path. Returns 404 to a user who is not a member."""
    if request.endpoint in (None, "static"):
        return
    g.conn, path_values = tracker.connect_database(), request.view_args or {}
    g.users = {row.id: row for row in g.conn.execute("SELECT * FROM tracker.users ORDER BY id")}
    g.user = g.users[session.get("user_id", DEFAULT_USER_ID)]
    query = """
        SELECT o.* FROM tracker.organizations o JOIN tracker.memberships ON organization_id = o.id
        WHERE user_id = %s ORDER BY o.id
    """
    g.organizations = {row.id: row for row in g.conn.execute(query, [g.user.id])}
    if "organization_id" in path_values:
        g.organization = g.organizations.get(path_values.pop("organization_id")) or abort(404)
    if "number" in path_values:
        query = "SELECT * FROM tracker.issues WHERE (organization_id, project, number) = (%s, %s, %s)"
        key = [g.organization.id, path_values.pop("project"), path_values.pop("number")]
        g.issue = g.conn.execute(query, key).fetchone() or abort(404)


@app.teardown_request
def close_connection(_error: BaseException | None) -> None:
    if "conn" in g:
        g.conn.close()


@app.template_global()
def build_issue_url(issue: tracker.Row, endpoint: str = "show_issue", **values: str) -> str:
    key = {"organization_id": issue.organization_id, "project": issue.project, "number": issue.number}
    return url_for(endpoint, **key, **values)


@app.get("/notifications/token")
def get_token() -> Response:
    """The token grants all of the user's organizations, so the switcher has a count for each."""
    return {"token": mint_token(user(g.user.id), tenant=list(g.organizations))}, {"Cache-Control": "no-store"}


@app.post("/sign-in")
def sign_in() -> Response:
    """A demo: anybody can be any user."""
    session["user_id"] = (g.users.get(request.form["user_id"]) or abort(400)).id
    return "", 204


@app.get("/")
def show_home() -> Response:
    return redirect(url_for("list_issues", organization_id=min(g.organizations)))


@app.get("/<organization_id>/")
def list_issues() -> Response:
    query = """
        SELECT i.*, (SELECT count(*) FROM tracker.comments WHERE issue_id = i.id) AS comment_count
        FROM tracker.issues i WHERE organization_id = %s ORDER BY id
    """
    return render_template("issues.html", issues=g.conn.execute(query, [g.organization.id]).fetchall())


@app.get(ISSUE_PATH)
def show_issue() -> Response:
    comments = g.conn.execute("SELECT * FROM tracker.comments WHERE issue_id = %s ORDER BY id", [g.issue.id])
    watchers = g.conn.execute(
        "SELECT user_id FROM tracker.watchers WHERE issue_id = %s ORDER BY 1", [g.issue.id]
    )
    return render_template(
        "issue.html", comments=comments.fetchall(), watcher_ids=[row.user_id for row in watchers]
    )


@app.post(f"{ISSUE_PATH}/comments")
def add_comment() -> Response:
    if not (text := request.form["text"].replace("\0", "").strip()):
        abort(400, "text: must not be blank")
    comment_id = tracker.add_comment(g.conn, g.issue, g.user, text)
    g.conn.commit()
    return redirect(build_issue_url(g.issue, _anchor=f"comment-{comment_id}"), 303)


@app.post(f"{ISSUE_PATH}/watch")
def set_watching() -> Response:
    if request.form["is_watching"] == "true":
        tracker.add_watchers(g.conn, g.issue, [g.user.id])
    else:
        g.conn.execute(
            "DELETE FROM tracker.watchers WHERE (issue_id, user_id) = (%s, %s)", [g.issue.id, g.user.id]
        )
    g.conn.commit()
    return redirect(build_issue_url(g.issue), 303)


@app.post(f"{ISSUE_PATH}/review/<any(request, approve, decline):action>")
def update_review(action: str) -> Response:
    if action == "request":
        tracker.request_review(g.conn, g.issue, g.user)
    elif not tracker.record_review_decision(g.conn, g.issue, g.user, is_approved=action == "approve"):
        abort(409, "This review is not waiting for your decision.")
    g.conn.commit()
    return redirect(build_issue_url(g.issue), 303)


@app.post("/<organization_id>/exports")
def start_export() -> Response:
    Thread(target=tracker.run_export, args=(g.organization.id, g.user.id), daemon=True).start()
    return "", 204


@app.get("/<organization_id>/exports/<int:export_id>")
def download_export(export_id: int) -> Response:
    query = (
        "SELECT content FROM tracker.exports WHERE (id, organization_id) = (%s, %s) AND content IS NOT NULL"
    )
    export = g.conn.execute(query, [export_id, g.organization.id]).fetchone() or abort(404)
    return export.content, {
        "Content-Type": "text/csv",
        "Content-Disposition": "attachment; filename=issues.csv",
    }


@app.post("/<organization_id>/builds")
def fail_build() -> Response:
    tracker.report_failed_build(g.conn, g.organization.id, "main")
    g.conn.commit()
    return "", 204
