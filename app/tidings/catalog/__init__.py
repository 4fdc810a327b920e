"""Notification types as data: loading, validation, storage and rendering."""
