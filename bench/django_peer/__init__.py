"""The Django peer: a small project that runs in a separate virtual environment."""
