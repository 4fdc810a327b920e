"""The chat channel: Slack, Teams, Discord, Telegram, ntfy and other services, through Apprise."""
