"""Tidings: a self-hosted in-app notification centre."""
