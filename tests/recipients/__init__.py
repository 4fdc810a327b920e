"""A package, so that the service of its fixture `host` stops when its tests end."""
