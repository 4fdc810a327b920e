"""Tasks that run inside Django: `python -m bench.django_peer.tasks NAME FILE`, with JSON arguments in FILE."""

import json
import sys
import time
from pathlib import Path

import django

django.setup()

from django.conf import settings  # noqa: E402
from django.contrib import auth  # noqa: E402
from django.contrib.auth.models import Group, User  # noqa: E402
from django.contrib.sessions.backends.signed_cookies import SessionStore  # noqa: E402
from django.core.mail import send_mail  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.template import Context, Engine  # noqa: E402
from django.utils import timezone  # noqa: E402

from bench.django_peer.notifier import send_notification  # noqa: E402


def run_migrations():
    call_command("migrate", verbosity=0)


def create_users(user_count):
    """Return a session cookie for each of the users 1 to `user_count`."""
    users = [User(pk=user_id, username=f"user{user_id}") for user_id in range(1, user_count + 1)]
    User.objects.bulk_create(users, ignore_conflicts=True)
    return [_create_session(user) for user in users]


def _create_session(user):
    session = SessionStore()
    session[auth.SESSION_KEY] = str(user.pk)
    session[auth.BACKEND_SESSION_KEY] = "django.contrib.auth.backends.ModelBackend"
    session[auth.HASH_SESSION_KEY] = user.get_session_auth_hash()
    session.save()
    return session.session_key


def send_events(events):
    users = User.objects.in_bulk()
    started = time.perf_counter()
    for event in events:
        send_notification(event, users[event["user"]])
    return time.perf_counter() - started


def send_to_group(event, member_count):
    group, created = Group.objects.get_or_create(name=f"first {member_count}")
    if created:
        group.user_set.set(range(1, member_count + 1))
    started = time.perf_counter()
    send_notification(event, group)
    return time.perf_counter() - started


def send_emails(host, port, html_template, events):
    settings.MAILERS = {
        "default": {
            "BACKEND": "django.core.mail.backends.smtp.EmailBackend",
            "OPTIONS": {"host": host, "port": port},
        }
    }
    template = Engine().from_string(html_template)
    started = time.perf_counter()
    for event in events:
        address, url = f"user{event['user']}@example.com", f"https://shop.example/items/{event['ref']}"
        title, text = event["verb"], event["description"]
        context = Context(
            {"title": title, "text": text, "url": url, "time": timezone.now(), "address": address}
        )
        send_mail(
            title,
            f"{text}\n{url}",
            "Shop <no-reply@shop.example>",
            [address],
            html_message=template.render(context),
        )
    return time.perf_counter() - started


if __name__ == "__main__":
    tasks = (run_migrations, create_users, send_events, send_to_group, send_emails)
    task = {task.__name__: task for task in tasks}[sys.argv[1]]
    print(json.dumps(task(*json.loads(Path(sys.argv[2]).read_bytes()))))
