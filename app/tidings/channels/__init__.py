"""Delivery outside the inbox: one queue in Postgres, and one module per channel behind `interface.py`."""
