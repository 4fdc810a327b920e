"""The package's own inbox routes, and a view that publishes."""

import json

from asgiref.sync import async_to_sync
from channels.layers import get_channel_layer
from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpResponseForbidden, JsonResponse
from django.urls import include, path
from django.utils.crypto import constant_time_compare

from bench.django_peer.notifier import send_notification


def publish_event(request):
    if not constant_time_compare(request.headers.get("Authorization", ""), f"Bearer {settings.SECRET_KEY}"):
        return HttpResponseForbidden()
    event = json.loads(request.body)
    user = User(pk=event["user"])  # the foreign key validates the id, which saves a query
    [notification] = send_notification(event, user)
    item = {
        "id": notification.pk,
        "verb": notification.verb,
        "description": notification.description,
        "data": notification.data,
        "timestamp": notification.timestamp.isoformat(),
        "unread_count": user.notifications.unread().count(),
    }
    async_to_sync(get_channel_layer().group_send)(
        f"user-{user.pk}", {"type": "push.notification", "item": item}
    )
    return JsonResponse({"ids": [notification.pk]}, status=201)


urlpatterns = [path("publish", publish_event), path("inbox/", include("notifications.urls"))]
