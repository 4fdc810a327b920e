"""The producer API, which the host application calls under /api/v1."""
