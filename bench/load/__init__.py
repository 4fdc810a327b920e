"""The load generator: the same lightweight clients for every system."""
