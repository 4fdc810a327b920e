"""The state that the old release writes for the snapshot. Tests refer to it by event id and recipient id."""

import json
from datetime import UTC, datetime, timedelta

from tests.support.servers import execute_sql

FAR_FUTURE = "2999-01-01T00:00:00Z"
FAKE_SECRET = "hunter2xyz"
TOPIC_MEMBERS = [f"member-{index:02}" for index in range(12)]
CHUNK_SIZE = 5
RECIPIENTS = [
    *(f"user:{name}" for name in ("reader", "seller", "muter", "importer", "payer", TOPIC_MEMBERS[0])),
    "account:1",
    "personal_customer:1",
]

# Dispatches in the old release. CHUNK_SIZE is reduced to keep the half-delivered fan-out small.
_DISPATCH = f"""
import sys
from tidings.dispatch import audience
audience.CHUNK_SIZE = {CHUNK_SIZE}
from tidings.db.database import Database
from tidings.dispatch.drain import Dispatcher
from tidings.settings import Settings
settings = Settings.from_env()
dispatcher = Dispatcher(Database(settings), settings)
for _ in range(int(sys.argv[1])):
    dispatcher.take_new() or dispatcher.take_due()
"""


def build_event(event_id, event_type, to, **fields):
    kind, _, recipient_id = to.partition(":")
    return {"event_id": event_id, "type": event_type, "to": {"kind": kind, "id": recipient_id}} | fields


def build_message(event_id, to, **fields):
    """An event whose body is its id."""
    return build_event(event_id, "SYSTEM_ANNOUNCEMENT", to, args={"message": event_id}) | fields


def build_actor_event(event_id, event_type, ref, actor_name):
    ref_type, ref_id = ref.split(":")
    actor = {"id": actor_name.lower(), "name": actor_name, "avatar": f"/avatars/{actor_name}.png"}
    return build_event(event_id, event_type, "user:seller", ref={"type": ref_type, "id": ref_id}, actor=actor)


class Scenario:
    def __init__(self, release, service):
        self._release = release
        self._service = service
        self._event_ids = {}

    def write_state(self):
        """Return the requests whose responses describe the state."""
        self._write_directory()
        self._write_inbox_states()
        self._write_aggregates()
        self._write_back_office()
        self._import_rows()
        self._write_announcements()
        self._write_invalid_events()
        self._write_pending_work()
        paths = ("", "?archived=true", "/unread-count", "/preferences")
        return [
            *(f"{recipient} {path}" for recipient in RECIPIENTS for path in paths),
            "account:1 /unread-summary",
            *(f"api_key /events/{event_id}" for event_id in self._event_ids),
        ]

    def _publish_events(self, *events):
        for event in events:
            execute_sql(self._service.host_url, "SELECT tidings.publish(%s::text)", [json.dumps(event)])
            self._event_ids[event["event_id"]] = None

    def _dispatch_events(self, *events, iteration_count=10, retry_delays="0"):
        self._publish_events(*events)
        env = self._service.env | {"TIDINGS_RETRY_DELAYS": retry_delays}
        self._release.run_python(["-c", _DISPATCH, str(iteration_count)], env)

    def _write_directory(self):
        fetch_json = self._service.call_api
        fetch_json("PUT", "/recipients/account/1", {"attributes": {"account_type": "platform"}})
        fetch_json("PUT", "/recipients/user/disabled", {"enabled": False})
        fetch_json("PUT", "/groups/platform_role/finance", {"members": [{"kind": "account", "id": 1}]})
        fetch_json(
            "PUT", "/groups/topic/news", {"members": [{"kind": "user", "id": id} for id in TOPIC_MEMBERS]}
        )
        mutes = {"mutedCategories": ["MARKETING"], "mutedTypes": ["ACCOUNT_WELCOME"]}
        self._service.get_inbox("user", "muter").send_request(
            "PUT", "/preferences", json=mutes
        ).raise_for_status()

    def _write_inbox_states(self):
        states = ("read", "archived", "snoozed", "withdrawn", "unread")
        invoice = {"args": {"amount": 49.9, "currency": "EUR"}, "ref": {"type": "invoice", "id": 1001}}
        self._dispatch_events(
            *(build_message(state, "user:reader") for state in states),
            build_message("expired", "user:reader", expires_at="2001-01-01T00:00:00Z"),
            build_message("unavailable", "user:disabled"),
            build_message("before-announcement", "user:absent"),
            build_event("muted", "UPGRADE_PROMPT", "user:muter"),
            build_event("invoice", "INVOICE_DUE", "user:payer", **invoice),
        )
        inbox = self._service.get_inbox("user", "reader")
        ids = {item["body"]: item["id"] for item in inbox.list_items()}
        inbox.send_action(f"/{ids['read']}/read").raise_for_status()
        inbox.send_action(f"/{ids['archived']}/archive").raise_for_status()
        inbox.send_action(f"/{ids['snoozed']}/snooze", until=FAR_FUTURE).raise_for_status()
        self._service.fetch_json("DELETE", "/events/withdrawn")

    def _write_aggregates(self):
        self._dispatch_events(
            *(
                build_actor_event(f"like-{index}", "LISTING_FAVORITED", "LISTING:1", name)
                for index, name in enumerate(("Ann", "Bao", "Ann", "Chi", "Dan"))
            ),
            build_actor_event("second-listing", "LISTING_FAVORITED", "LISTING:2", "Ann"),
            build_actor_event("inquiry", "INQUIRY_RECEIVED", "INQUIRY:3", "Ann"),
            build_actor_event("comment-0", "post.commented", "post:4", "Ann"),
            build_actor_event("comment-1", "post.commented", "post:4", "Bao"),
        )
        self._service.get_inbox("user", "seller").send_action("/read-all").raise_for_status()

    def _write_back_office(self):
        approval = {"args": {"subject": "Refund 42", "approved": True}, "ref": {"type": "refund", "id": 42}}
        expiry = {"args": {"package_name": "Gói Pro 专业版"}, "expires_at": FAR_FUTURE}
        self._dispatch_events(
            build_event("approval", "approval.result", "platform_role:finance", **approval),
            build_event("package", "package.expiring", "personal_customer:1", **expiry),
        )

    def _import_rows(self):
        self._release.run_command(["import", "-"], self._service.env, input=build_import_lines())

    def _write_announcements(self):
        """The user "absent" has an inbox and does not open it."""
        self._dispatch_events(
            build_message("announcement", "everyone:user"),
            build_message("withdrawn-announcement", "everyone:user"),
        )
        self._service.fetch_json("DELETE", "/events/withdrawn-announcement")

    def _write_invalid_events(self):
        secret = f"password: {FAKE_SECRET}"
        self._dispatch_events(
            build_event("rejected", "LATE_TYPE", "user:replay"),
            build_message("rejected-avatar", "user:replay", actor={"id": 1, "name": "Ann", "avatar": ""}),
            build_message("rejected-address", "user:erased") | {"to": "user:erased"},
            build_message("failed", "team:a"),
            build_message("secret-argument", "user:secret", type="MISSPELT", args={"message": secret}),
            build_message("secret-text", "user:secret", args=json.dumps({"password": FAKE_SECRET})),
            build_message("secret-type", "user:secret", type=secret),
            build_message("secret-key", "account:1", type="system.notice", args={"subject": "Hi", secret: 1}),
            build_message("secret-cancelled", "user:secret", type=secret),
            build_message("secret-failed", "team:a", args={"message": secret}),
        )
        self._service.fetch_json("DELETE", "/events/secret-cancelled")

    def _write_pending_work(self):
        self._dispatch_events(build_message("retrying", "team:a"), retry_delays="3600")
        self._dispatch_events(build_message("scheduled", "user:scheduled", deliver_at=FAR_FUTURE))
        # Long enough for the dispatcher to start and to store the event as scheduled.
        due_at = datetime.now(UTC) + timedelta(seconds=20)
        self._dispatch_events(
            build_message("overdue", "user:waiting", deliver_at=due_at.isoformat()),
            build_message("fan-out", "topic:news"),
            iteration_count=3,
        )
        self._publish_events(build_message("outbox", "user:waiting"), build_message("unread", "user:reader"))


def build_import_lines():
    shared = {"to": {"kind": "user", "id": "importer"}, "created_at": "2015-03-01T09:00:00Z"}
    like = {"type": "LISTING_FAVORITED", "ref": {"type": "LISTING", "id": 5}}
    rows = [
        {"type": "PAYMENT_SUCCESS", "args": {"amount": 5, "currency": "USD"}, "read": True},
        {"type": "OLD_NEWSLETTER", "category": "MARKETING", "title": "Spring sale"},
        {"type": "CREDIT_LOW", "expires_at": "2016-01-01T00:00:00Z"},
        like | {"actor": {"id": "ann", "name": "Ann"}, "event_id": "imported-like"},
        like | {"actors": [{"id": "bao", "name": "Bao"}], "actor_count": 10},
    ]
    return "".join(
        json.dumps(shared | row | ({} if "event_id" in row else {"id": index})) + "\n"
        for index, row in enumerate(rows)
    )
