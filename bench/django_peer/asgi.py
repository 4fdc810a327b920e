"""The WebSocket application: each authenticated user joins one channel group."""

from django.core.asgi import get_asgi_application

http = get_asgi_application()  # calls django.setup(), which the imports below require

from channels.auth import AuthMiddlewareStack  # noqa: E402
from channels.generic.websocket import AsyncJsonWebsocketConsumer  # noqa: E402
from channels.routing import ProtocolTypeRouter  # noqa: E402


class InboxConsumer(AsyncJsonWebsocketConsumer):
    async def connect(self):
        user = self.scope["user"]
        if not user.is_authenticated:
            await self.close()
            return
        self.groups = [f"user-{user.pk}"]  # the base class discards these groups on disconnect
        await self.channel_layer.group_add(self.groups[0], self.channel_name)
        await self.accept()

    async def push_notification(self, message):
        await self.send_json(message["item"])


application = ProtocolTypeRouter({"http": http, "websocket": AuthMiddlewareStack(InboxConsumer.as_asgi())})
