"""The scheduled jobs that expire, delete and prune stored data."""
