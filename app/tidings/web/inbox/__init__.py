"""The inbox API: one set of routes, registered once for each API variant."""
