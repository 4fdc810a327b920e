"""The HTTP layer. No other package imports Flask."""
