"""The transport of each channel. A module and its libraries are imported only if the catalog declares the channel."""

from pkgutil import resolve_name

from tidings.channels.interface import ChannelContext, Transport

_TRANSPORT_CLASSES = {
    "email": "tidings.channels.email.transport:EmailTransport",
    "web_push": "tidings.channels.web_push:WebPushTransport",
    "chat": "tidings.channels.chat.transport:ChatTransport",
    "webhook": "tidings.channels.webhook:WebhookTransport",
}


def create_transport(context: ChannelContext) -> Transport:
    """Raise SettingsError if a setting of the channel is missing or malformed."""
    transport_class: type[Transport] = resolve_name(_TRANSPORT_CLASSES[context.channel.transport])
    return transport_class(context)
