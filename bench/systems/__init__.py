"""One adapter per measured system: it starts the system, builds requests and parses responses."""
