"""Alembic revisions for the schema `tidings`. A released revision is never edited."""
