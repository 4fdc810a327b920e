"""Imports existing notifications from CSV or JSON Lines, without announcing them as new."""
