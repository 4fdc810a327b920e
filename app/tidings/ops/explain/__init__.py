"""Why an event was or was not delivered, for /ops/explain and `tidings explain`."""
