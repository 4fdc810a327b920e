"""Inboxes of every recipient kind. It owns their tables; most rules are in the SQL functions that it calls."""
