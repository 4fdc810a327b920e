"""Validates, publishes, stores and traces events. It owns their tables."""
