"""The tracker's changes. Each publishes its events in the transaction of `conn`, so both commit or neither does."""

import csv
import io
import os
import re
import time
from typing import Any

import events
import psycopg
from psycopg.rows import namedtuple_row

from tidings_client import Actor, publish, user

EXPORT_STEP_SECONDS = 0.7  # makes the progress of a small export visible
MENTION_PATTERN = re.compile(r"(?<!\w)@(\w+)")

type Connection = psycopg.Connection[Any]
type Row = Any  # a named tuple


def connect_database() -> Connection:
    return psycopg.connect(os.environ["TIDINGS_DATABASE_URL"], row_factory=namedtuple_row)


def list_member_ids(conn: Connection, organization_id: str) -> list[str]:
    query = "SELECT user_id FROM tracker.memberships WHERE organization_id = %s ORDER BY 1"
    return [row.user_id for row in conn.execute(query, [organization_id])]


def add_watchers(conn: Connection, issue: Row, user_ids: list[str]) -> None:
    query = "INSERT INTO tracker.watchers SELECT %s, unnest(%s::text[]) ON CONFLICT DO NOTHING"
    conn.execute(query, [issue.id, user_ids])


def add_comment(conn: Connection, issue: Row, author: Row, text: str) -> int:
    query = "INSERT INTO tracker.comments (issue_id, author_id, text) VALUES (%s, %s, %s) RETURNING id"
    [(comment_id,)] = conn.execute(query, [issue.id, author.id, text])
    handles = set(MENTION_PATTERN.findall(text.lower())) - {author.id}
    mentioned_ids = [each for each in list_member_ids(conn, issue.organization_id) if each in handles]
    add_watchers(conn, issue, [author.id, *mentioned_ids])

    mentioned = [user(each) for each in mentioned_ids]
    fields = _build_issue_fields(issue, author, comment_id=comment_id, excerpt=text)
    if mentioned:
        publish(conn, events.build_mentioned(to=mentioned, **fields))
    publish(conn, events.build_issue_commented(to=("watchers", issue.id), exclude=mentioned, **fields))
    return comment_id


def request_review(conn: Connection, issue: Row, requester: Row) -> None:
    query = "UPDATE tracker.issues SET review_state = 'requested', requester_id = %s WHERE id = %s"
    conn.execute(query, [requester.id, issue.id])
    event = events.build_review_requested(
        to=("organization", issue.organization_id),
        exclude=user(requester.id),
        collapse_key=f"review-{issue.id}",
        **_build_issue_fields(issue, requester, title=issue.title),
    )
    publish(conn, event)


def record_review_decision(conn: Connection, issue: Row, reviewer: Row, *, is_approved: bool) -> bool:
    """Return False if there is no open request for `reviewer`, as when somebody else has decided first."""
    query = """
        UPDATE tracker.issues SET review_state = %s, reviewer_id = %s
        WHERE id = %s AND review_state = 'requested' AND requester_id <> %s RETURNING requester_id
    """
    state = "approved" if is_approved else "declined"
    if not (row := conn.execute(query, [state, reviewer.id, issue.id, reviewer.id]).fetchone()):
        return False
    requester = user(row.requester_id)
    fields = _build_issue_fields(issue, reviewer, title=issue.title, is_approved=is_approved)
    # The reviewers' requests change in place. Only the requester is alerted.
    replacement = events.build_review_decided(
        to=("organization", issue.organization_id),
        exclude=requester,
        collapse_key=f"review-{issue.id}",
        silent=True,
        **fields,
    )
    publish(conn, replacement)
    publish(conn, events.build_review_decided(to=requester, **fields))
    return True


def report_failed_build(conn: Connection, organization_id: str, branch: str) -> None:
    """The catalog throttles this type, so the caller can report every failure."""
    event = events.build_build_failed(
        to=("organization", organization_id),
        tenant=organization_id,
        ref=("branch", branch),
        args={"branch": branch},
    )
    publish(conn, event)


def run_export(organization_id: str, user_id: str) -> None:
    """Runs in a thread, with its own connection. Each step commits, so that its event is dispatched."""
    with connect_database() as conn:
        query = "INSERT INTO tracker.exports (organization_id) VALUES (%s) RETURNING id"
        [(export_id,)] = conn.execute(query, [organization_id])
        fields = {"to": user(user_id), "tenant": organization_id, "collapse_key": f"export-{export_id}"}
        query = "SELECT * FROM tracker.issues WHERE organization_id = %s ORDER BY id"
        issues = conn.execute(query, [organization_id]).fetchall()
        writer = csv.writer(content := io.StringIO())
        writer.writerow(["project", "number", "title", "comments"])
        for index, issue in enumerate(issues):
            args = {"percent": 100 * index // len(issues)}
            publish(conn, events.build_export_running(args=args, silent=True, **fields))
            conn.commit()
            [(comment_count,)] = conn.execute(
                "SELECT count(*) FROM tracker.comments WHERE issue_id = %s", [issue.id]
            )
            writer.writerow([issue.project, issue.number, issue.title, comment_count])
            time.sleep(EXPORT_STEP_SECONDS)
        conn.execute("UPDATE tracker.exports SET content = %s WHERE id = %s", [content.getvalue(), export_id])
        publish(conn, events.build_export_ready(ref=("export", export_id), **fields))


def _build_issue_fields(issue: Row, actor: Row, **args: object) -> dict[str, Any]:
    return {
        "tenant": issue.organization_id,
        "ref": ("issue", issue.id),
        "actor": Actor(actor.id, actor.name),
        "args": {"project": issue.project, "number": issue.number, **args},
    }
