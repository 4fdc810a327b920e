"""Injects faults into a running Tidings and verifies it against a recorded history. See docs/guarantees.md."""
