def escape_unprintable(text: str) -> str:
    """For ids, names and reasons from producers and files, which may contain terminal control sequences."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
